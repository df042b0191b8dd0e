// The SQL port: takes connections on every core, and brings each through TLS and login.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "proxy/audit/auditor.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/engine/login.hpp"
#include "proxy/wire/channel.hpp"
#include "proxy/wire/identity.hpp"

namespace trias::proxy {

// A client that has proved its password. AuthenticationOk is in the channel's output, not yet flushed.
// Failed logins are in the audit log; the outcome of this one is the handler's to record.
struct Visitor {
  std::unique_ptr<wire::Channel> channel;
  std::string address;                            // address:port
  Account account;                                // as it stood when the password was checked
  std::map<std::string, std::string> parameters;  // of the start-up packet; database is always there
};

struct FrontDoorSettings {
  std::string host;
  int port = 0;
  wire::Identity& identity;
  int max_connections = 20'000;
  int engine_connections = 500;
  int login_seconds = 30;
  int max_logins = 10'000;  // in progress at once
};

// Both run on the thread that owns the connection, which has a 256 MiB stack for deeply nested SQL.
struct FrontDoorHandlers {
  std::function<wire::Task<>(Visitor)> serve;
  std::function<wire::Task<>(CancelKey)> cancel;
};

class FrontDoor {
 public:
  // Listens at once. Throws std::runtime_error naming the address if it can't.
  FrontDoor(const FrontDoorSettings& settings, Authenticator& authenticator, Auditor& auditor,
            FrontDoorHandlers handlers);
  // Stops the threads, and destroys every connection.
  ~FrontDoor();

  // The one that the system chose, if the settings gave 0.
  int port() const;
  void set_max_connections(int limit);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::proxy
