// What every part of one session works with.
#pragma once

#include "proxy/govern/jurisdiction.hpp"
#include "proxy/session/relay.hpp"

namespace trias::proxy {

struct Seat {
  Jurisdiction& jurisdiction;
  Database& database;
  Relay& relay;
  Witness& witness;
  const Account& account;       // as at login
  const std::int32_t& process;  // the engine's, which may change between transactions

  // Runs a script and then a query as the control role, inside the client's transaction.
  wire::Task<std::string> run_as_control(std::string script, std::string query,
                                         ExecutionPointer on_behalf_of) const;
};

}  // namespace trias::proxy
