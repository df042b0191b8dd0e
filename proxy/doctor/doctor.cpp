#include "proxy/doctor/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/ip/address.hpp>

#include "policy/sql/quote.hpp"
#include "proxy/adopt/steps.hpp"
#include "proxy/doctor/drift.hpp"

namespace trias::proxy {
namespace {

constexpr const char* engine_sql =
#include "proxy/doctor/engine.sql.inc"
    ;
constexpr const char* logins_sql =
#include "proxy/doctor/logins.sql.inc"
    ;
constexpr const char* database_sql =
#include "proxy/doctor/database.sql.inc"
    ;

void add_rows(std::vector<Finding>& findings, const ControlConnection::Rows& rows) {
  for (const auto& row : rows) findings.push_back({row[0] == "problem", row[1], row[2], row[3], row[4]});
}

// Those whose roles have another password than the one that only Trias knows.
std::vector<Account> with_other_passwords(Jurisdiction& jurisdiction,
                                          const std::map<std::uint32_t, std::string>& passwords) {
  std::vector<Account> accounts = jurisdiction.store.accounts();
  std::erase_if(accounts, [&](const Account& account) {
    const auto stored = passwords.find(account.role_oid);
    return stored == passwords.end() || stored->second == jurisdiction.secrets.engine_verifier(account.name);
  });
  return accounts;
}

void examine_accounts(Jurisdiction& jurisdiction, ControlConnection& connection,
                      std::vector<Finding>& findings) {
  std::map<std::string, std::string> names;
  for (const auto& row : connection.run("SELECT oid, rolname FROM pg_roles")) names[row[0]] = row[1];
  for (const Account& account : jurisdiction.store.accounts()) {
    const std::string& now = names[std::to_string(account.role_oid)];
    if (now == account.name || account.role_oid == 0) continue;
    const std::string name = policy::display_name(account.name);
    findings.push_back({true, "account", account.name,
                        fmt::format("the role of account {} was {} on the engine", name,
                                    now.empty() ? "dropped" : "renamed"),
                        now.empty()
                            ? fmt::format("Through Trias, CREATE USER {0}, or DROP ROLE IF EXISTS {0}", name)
                            : fmt::format("ALTER ROLE {} RENAME TO {}", policy::display_name(now), name)});
  }
  const auto passwords = stored_passwords(connection);
  if (!passwords) {
    findings.push_back(
        {false, "account", "pg_authid",
         "the control role can't read whether an account's role was given a password for direct logins",
         "Let accounts in from Trias's host alone"});
    return;
  }
  for (const Account& account : with_other_passwords(jurisdiction, *passwords)) {
    findings.push_back(
        {true, "account", account.name,
         fmt::format("the role of account {} has a password that Trias didn't set, for direct logins",
                     policy::display_name(account.name)),
         std::string(repair_advice)});
  }
}

void examine_engine(Jurisdiction& jurisdiction, std::vector<Finding>& findings) {
  const EngineAddress& engine = jurisdiction.engine;
  ControlConnection connection(engine, engine.database);
  const std::string accounts = roles_parameter(jurisdiction.store.accounts());
  const policy::NameSet protected_databases = jurisdiction.law()->protected_databases;
  if (std::optional<Finding> link = examine_link(engine)) findings.push_back(std::move(*link));
  add_rows(findings,
           connection.query(
               with_powers() + engine_sql,
               {accounts, array_parameter({protected_databases.begin(), protected_databases.end()})}));
  examine_accounts(jurisdiction, connection, findings);
  if (holds(connection,
            "has_table_privilege('pg_hba_file_rules', 'SELECT') AND "
            "has_function_privilege('pg_hba_file_rules()', 'EXECUTE')")) {
    add_rows(findings, connection.query(logins_sql, {accounts}));
  } else {
    findings.push_back({false, "pg_hba", "pg_hba.conf", "the control role can't read pg_hba.conf",
                        "See for yourself that every line which takes an account asks for its password"});
  }
  if (engine.is_bundled) return;
  if (runs_citus(jurisdiction)) {
    findings.push_back({false, "drift", "citus",
                        "with Citus, neither the workers nor Trias's own schemas are examined",
                        "Let only the coordinator connect to the workers"});
  }
  findings.push_back(
      {false, "superuser", engine.user,
       fmt::format("whoever knows the password of the control role, {}, reads all but encrypted columns",
                   policy::display_name(engine.user)),
       "Keep it from the three administrators, and let the role in from Trias's host alone"});
  if (protected_databases.empty())
    findings.push_back({false, "policy", "policy", "no table is protected, so no way to one was looked for",
                        "trias policy apply FILE"});
}

void examine_access(Jurisdiction& jurisdiction, const std::string& database, const policy::Catalog& catalog,
                    std::vector<Finding>& findings) {
  std::vector<std::string> relations;
  std::vector<std::string> routines;
  relations.reserve(catalog.by_oid.size());
  for (const auto& [oid, relation] : catalog.by_oid) relations.push_back(std::to_string(oid));
  for (const auto& [name, routine] : catalog.privileged) {
    if (routine.opaque || !routine.reads.empty()) routines.push_back(routine.signature);
  }
  add_rows(findings,
           ControlConnection(jurisdiction.engine, database)
               .query(with_powers() + database_sql, {roles_parameter(jurisdiction.store.accounts()),
                                                     array_parameter(relations), array_parameter(routines)}));
}

std::vector<std::string> governed_databases(Jurisdiction& jurisdiction) {
  policy::NameSet names = jurisdiction.law()->protected_databases;
  names.merge(jurisdiction.auditor.rules()->databases());
  std::vector<std::string> present;
  std::ranges::copy_if(names, std::back_inserter(present),
                       [&](const std::string& name) { return jurisdiction.maintenance.has_database(name); });
  return present;
}

}  // namespace

std::optional<Finding> examine_link(const EngineAddress& engine) {
  if (engine.sslmode == "verify-full") return std::nullopt;
  bool uses_network = false;
  bool is_local = true;
  for (Turn turn = 0; turn <= engine.other_hosts.size(); ++turn) {
    const std::string host = engine.host_at(turn).name;
    if (host.starts_with('/')) continue;
    boost::system::error_code is_name;
    uses_network = true;
    is_local =
        is_local && (boost::asio::ip::make_address(host, is_name).is_loopback() || host == "localhost");
  }
  if (!uses_network) return std::nullopt;
  return Finding{
      !is_local, "link", engine.host_list(),
      fmt::format("with sslmode {}, Trias doesn't make sure that it talks to the engine and to nobody else",
                  engine.sslmode),
      "Set sslmode: verify-full and sslrootcert under upstream in trias.yaml"};
}

std::vector<Finding> examine(Jurisdiction& jurisdiction) {
  const std::lock_guard still(jurisdiction.changing);
  std::vector<Finding> findings;
  examine_engine(jurisdiction, findings);
  for (const std::string& name : governed_databases(jurisdiction)) {
    std::vector<Finding> found = find_drift(jurisdiction, name);
    if (const auto catalog = jurisdiction.database(name)->regime()->catalog)
      examine_access(jurisdiction, name, *catalog, found);
    for (Finding& finding : found) {
      finding.database = name;
      findings.push_back(std::move(finding));
    }
  }
  std::ranges::stable_partition(findings, &Finding::is_problem);
  return findings;
}

void repair(Jurisdiction& jurisdiction) {
  const std::lock_guard still(jurisdiction.changing);
  ControlConnection connection(jurisdiction.engine, jurisdiction.engine.database);
  if (const auto passwords = stored_passwords(connection)) {
    const std::vector<Account> accounts = with_other_passwords(jurisdiction, *passwords);
    for (const Account& account : accounts) {
      for (const auto& row : connection.query(
               "SELECT format('ALTER ROLE %I PASSWORD %L', rolname, $2::text) FROM pg_roles WHERE oid = $1",
               {std::to_string(account.role_oid), jurisdiction.secrets.engine_verifier(account.name)}))
        connection.run(row[0]);
    }
    end_sessions(jurisdiction, accounts);
  }
  for (const std::string& name : governed_databases(jurisdiction)) repair_drift(jurisdiction, name);
}

}  // namespace trias::proxy
