// What adoption, release and the doctor all ask of the engine. Calls block, and throw EngineError.
#pragma once

#include <boost/json/array.hpp>

#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

// The starts of queries: see ownable.sql and powers.sql.
std::string with_ownable();
std::string with_powers();

// As parameters.
std::string array_parameter(const std::vector<std::string>& items);
std::string roles_parameter(const std::vector<Account>& accounts);

bool holds(ControlConnection& connection, const std::string& condition);
bool runs_citus(Jurisdiction& jurisdiction);
bool has_our_schemas(ControlConnection& connection);
// The engine's passwords by role, if the control role may read them.
std::optional<std::map<std::uint32_t, std::string>> stored_passwords(ControlConnection& connection);

// Opens a transaction that gives up rather than keep clients waiting behind it.
void begin_handing_over(ControlConnection& connection);
void hand_over(ControlConnection& connection, const boost::json::array& moves);

// With no database, in all of them. Returns once they have gone.
void end_sessions(Jurisdiction& jurisdiction, const std::vector<Account>& accounts,
                  const std::string& database = {});

}  // namespace trias::proxy
