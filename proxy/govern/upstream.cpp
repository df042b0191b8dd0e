#include "proxy/govern/upstream.hpp"

#include <fmt/core.h>

namespace trias::proxy {
namespace {

// Older engines lack SQL that Trias installs. A newer one may have new ways to a column.
constexpr int oldest_engine = 13;
constexpr int newest_engine = 18;

constexpr const char* lacking_privileges = R"(
  SELECT privilege, purpose, fix FROM pg_roles r, pg_database d, LATERAL (VALUES
    (rolcreaterole, 'CREATEROLE', 'to make accounts', format('ALTER ROLE %I CREATEROLE', rolname)),
    (rolcreatedb, 'CREATEDB', 'to pass on to data_admin', format('ALTER ROLE %I CREATEDB', rolname)),
    (rolinherit, 'INHERIT', 'to act as the owner of protected tables', format('ALTER ROLE %I INHERIT', rolname))
    UNION ALL SELECT has_database_privilege(d.oid, name || ' WITH GRANT OPTION'),
      format('%s on database %I, with the grant option', name, datname), purpose,
      format('GRANT %s ON DATABASE %I TO %I WITH GRANT OPTION', name, datname, rolname)
    FROM (VALUES ('CONNECT', 'to let the administrators in'), ('CREATE', 'for Trias''s two schemas'),
                 ('TEMPORARY', 'for COPY into labelled tables')) on_database(name, purpose)
  ) needs(held, privilege, purpose, fix)
  WHERE rolname = current_user AND datname = current_database() AND NOT held AND NOT rolsuper)";

void check_privileges(ControlConnection& connection, const std::string& role) {
  std::string list;
  for (const auto& row : connection.run(lacking_privileges))
    list += fmt::format("\n  {}, {}\n    {};", row[0], row[1], row[2]);
  if (!list.empty()) throw std::runtime_error(fmt::format("the upstream role {} lacks:{}", role, list));
}

void check_citus_node(ControlConnection& connection) {
  const auto holds = [&](const char* test) { return connection.run(test).at(0).at(0) == "t"; };
  if (!holds("SELECT extversion ~ '^13[.]' FROM pg_extension WHERE extname = 'citus'"))
    throw EngineError("0A000",
                      "the database has a Citus other than version 13, the only one that Trias knows");
  if (!holds("SELECT current_setting('is_superuser')::boolean")) {
    throw EngineError("42501",
                      "with Citus the role needs SUPERUSER, to give the workers each account's password");
  }
  if (!holds("SELECT citus_is_coordinator()"))
    throw EngineError("0A000", "this is a worker of Citus's: give Trias the coordinator's address");
}

}  // namespace

void check_engine(ControlConnection& connection) {
  const auto engine = connection.run(
      "SELECT current_setting('server_version_num')::int / 10000, "
      "EXISTS (SELECT FROM pg_class WHERE relname = 'pgxc_node' AND oid < 16384), "
      "EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')")[0];
  if (engine[1] == "t") {
    throw EngineError(
        "0A000",
        "the engine is OpenTenBase or another descendant of Postgres-XC, which Trias doesn't support yet: "
        "it can't enforce a policy on the datanodes");
  }
  if (const int version = std::stoi(engine[0]); version < oldest_engine || version > newest_engine) {
    throw EngineError("0A000", fmt::format("the engine is PostgreSQL {}, but Trias needs one from {} to {}",
                                           version, oldest_engine, newest_engine));
  }
  if (engine[2] == "t") check_citus_node(connection);
}

void check_upstream(const EngineAddress& upstream) {
  try {
    ControlConnection connection(upstream, upstream.database);
    check_engine(connection);
    check_privileges(connection, upstream.user);
  } catch (const EngineError& error) {
    throw std::runtime_error(fmt::format("can't use the upstream at {} port {}: {}", upstream.host_list(),
                                         upstream.port_list(), error.what()));
  }
}

std::string missing_ownership(ControlConnection& connection, std::uint32_t relation) {
  const auto fix = connection.query(
      "SELECT format('GRANT %s TO %I', relowner::regrole, current_user) FROM pg_class "
      "WHERE oid = $1 AND NOT pg_has_role(relowner, 'USAGE')",
      {std::to_string(relation)});
  return fix.empty() ? "" : fix[0][0];
}

}  // namespace trias::proxy
