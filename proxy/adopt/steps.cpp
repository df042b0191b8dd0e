#include "proxy/adopt/steps.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/json/serialize.hpp>

#include "policy/install/install.hpp"

namespace trias::proxy {

std::string with_ownable() {
  return "WITH RECURSIVE\n"
#include "proxy/adopt/ownable.sql.inc"
      ;
}

std::string with_powers() {
  return "WITH RECURSIVE\n"
#include "proxy/adopt/powers.sql.inc"
      ;
}

std::string array_parameter(const std::vector<std::string>& items) {
  std::vector<std::string> quoted;
  quoted.reserve(items.size());
  for (std::string item : items) {
    boost::replace_all(item, "\\", "\\\\");
    boost::replace_all(item, "\"", "\\\"");
    quoted.push_back('"' + item + '"');
  }
  return fmt::format("{{{}}}", fmt::join(quoted, ","));
}

std::string roles_parameter(const std::vector<Account>& accounts) {
  std::vector<std::uint32_t> oids(accounts.size());
  std::ranges::transform(accounts, oids.begin(), &Account::role_oid);
  return fmt::format("{{{}}}", fmt::join(oids, ","));
}

bool holds(ControlConnection& connection, const std::string& condition) {
  return connection.run("SELECT " + condition).at(0).at(0) == "t";
}

bool runs_citus(Jurisdiction& jurisdiction) {
  return !jurisdiction.maintenance.query("SELECT FROM pg_settings WHERE name = 'citus.shard_count'").empty();
}

bool has_our_schemas(ControlConnection& connection) {
  return holds(
      connection,
      "EXISTS (SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_roles r ON r.oid = "
      "nspowner "
      "WHERE nspname = 'trias_private' AND relname = 'bindings' AND (rolsuper OR rolname = current_user))");
}

std::optional<std::map<std::uint32_t, std::string>> stored_passwords(ControlConnection& connection) {
  if (!holds(connection, "has_table_privilege('pg_authid', 'SELECT')")) return std::nullopt;
  std::map<std::uint32_t, std::string> passwords;
  for (const auto& row : connection.run("SELECT oid, rolpassword FROM pg_authid"))
    passwords[static_cast<std::uint32_t>(std::stoul(row[0]))] = row[1];
  return passwords;
}

void begin_handing_over(ControlConnection& connection) {
  connection.run("BEGIN; SET LOCAL lock_timeout = '5s'; SET LOCAL jit = off");
  if (has_our_schemas(connection))
    connection.run(std::string(policy::schema_lock_script()).append(policy::schema_change_script()));
}

void hand_over(ControlConnection& connection, const boost::json::array& moves) {
  connection.query("SELECT FROM set_config('trias.moves', $1, true)", {boost::json::serialize(moves)});
  connection.run(
#include "proxy/adopt/hand_over.sql.inc"
  );
}

void end_sessions(Jurisdiction& jurisdiction, const std::vector<Account>& accounts,
                  const std::string& database) {
  policy::NameSet names;
  for (const Account& account : accounts) names.insert(account.name);
  // The engine doesn't list the sessions that have given their connection to the pool.
  Backends backends = jurisdiction.roster.of_accounts(names, database);
  for (const auto& row : jurisdiction.maintenance.query(
           "SELECT pid FROM pg_stat_activity WHERE usesysid = ANY ($1) AND $2::name IN ('', datname)",
           {roles_parameter(accounts), database}))
    backends.push_back(std::stoi(row[0]));
  jurisdiction.maintenance.terminate(backends);
}

}  // namespace trias::proxy
