#include "proxy/govern/citus.hpp"

namespace trias::proxy {
namespace {

bool has_citus(ControlConnection& connection) {
  return !connection.run("SELECT FROM pg_extension WHERE extname = 'citus'").empty();
}

}  // namespace

// Over one connection to each worker, so that a shard finds the functions that the transaction has just made.
void begin_on_citus(ControlConnection& connection) {
  if (!has_citus(connection)) return;
  connection.run(
      "SET LOCAL citus.multi_shard_modify_mode = sequential; SET LOCAL citus.enable_unsafe_triggers = on");
}

void give_citus_passwords(ControlConnection& connection, const Secrets& secrets,
                          const policy::NameSet& accounts) {
  if (accounts.empty() || !has_citus(connection)) return;
  connection.run(
      "DELETE FROM pg_dist_authinfo WHERE nodeid = 0 AND rolename NOT IN (SELECT rolname FROM pg_roles)");
  for (const std::string& name : accounts) {
    connection.query(
        "INSERT INTO pg_dist_authinfo AS a SELECT 0, rolname, $2 FROM pg_roles WHERE rolname = $1 "
        "ON CONFLICT (rolename, nodeid) DO UPDATE SET authinfo = excluded.authinfo "
        "WHERE a.authinfo <> excluded.authinfo",
        {name, "password='" + secrets.engine_password(name) + "'"});
  }
}

void check_shards(ControlConnection& connection) {
  if (has_citus(connection)) connection.run("SELECT trias_private.check_shards()");
}

void update_workers(ControlConnection& connection) {
  if (has_citus(connection)) connection.run("SELECT trias_private.update_workers()");
}

}  // namespace trias::proxy
