#include "proxy/doctor/drift.hpp"

#include <fmt/format.h>

#include "policy/sql/quote.hpp"
#include "policy/watch/triggers.hpp"
#include "proxy/adopt/steps.hpp"
#include "proxy/govern/enforcement.hpp"

namespace trias::proxy {
namespace {

constexpr const char* installed_sql =
#include "proxy/doctor/installed.sql.inc"
    ;
constexpr const char* contents_sql =
#include "proxy/doctor/contents.sql.inc"
    ;

struct Drift {
  std::string object;
  std::string_view how;
  std::optional<std::string> remedy;  // empty if installing the policy again is enough
};

struct Installed {
  std::string state;
  std::string restore;
  std::string remove;
};
using Inventory = std::map<std::string, Installed>;

void take_stock(ControlConnection& connection, const char* query, Inventory& inventory) {
  for (const auto& row : connection.run(query)) inventory[row[0]] = {row[1], row[2], row[3]};
}

std::vector<Drift> differences(const Inventory& expected, const Inventory& found) {
  std::vector<Drift> drifts;
  for (const auto& [object, wanted] : expected) {
    const auto present = found.find(object);
    if (present != found.end() && present->second.state == wanted.state) continue;
    if (present == found.end() && object.starts_with("the owner of")) continue;
    drifts.push_back({object, present == found.end() ? "is missing" : "was altered",
                      object.starts_with("table ") ? std::nullopt : std::optional(wanted.restore)});
  }
  for (const auto& [object, present] : found) {
    if (!present.remove.empty() && !expected.contains(object))
      drifts.push_back({object, "was added", present.remove});
  }
  // A routine must be there before it can be granted.
  std::ranges::stable_partition(drifts,
                                [](const Drift& drift) { return drift.object.starts_with("routine "); });
  return drifts;
}

// What should be there is found by installing it afresh beside what is, in a transaction that never commits.
std::vector<Drift> compare_with_fresh(Jurisdiction& jurisdiction, const std::string& database) {
  const std::shared_ptr<const Law> law = jurisdiction.law();
  ControlConnection connection(jurisdiction.engine, database);
  if (!has_our_schemas(connection)) return {{"schema trias_private", "is missing", ""}};
  bool has_policy = law->protected_databases.contains(database);
  Inventory found;
  take_stock(connection, installed_sql, found);
  try {
    if (has_policy) take_stock(connection, contents_sql, found);
  } catch (const EngineError& error) {
    if (!error.sqlstate.starts_with("42")) throw;
    has_policy = false;  // what the query lacks is reported
  }
  connection.run("BEGIN; SET LOCAL lock_timeout = '10s'");
  for (const auto& row :
       connection.run("SELECT nspname FROM pg_namespace WHERE nspname IN ('trias', 'trias_private')"))
    connection.run(fmt::format("ALTER SCHEMA {0} RENAME TO \"{0} as found\"", row[0]));
  Enforcement fresh(connection, jurisdiction.secrets);
  Inventory expected;
  take_stock(connection, installed_sql, expected);
  if (has_policy) {
    connection.run(policy::clearances_script(*law->policy, law->version));
    fresh.set_claims(jurisdiction.store, *law->policy);
    take_stock(connection, contents_sql, expected);
  }
  connection.run("ROLLBACK");
  return differences(expected, found);
}

std::vector<Drift> altered_audit_triggers(Jurisdiction& jurisdiction, Database& database) {
  database.watch(Database::Urge::if_doubted);
  const std::shared_ptr<const Regime> regime = database.regime();
  if (!regime->is_watched || !regime->watchlist) return {};
  policy::Watchlist bare = *regime->watchlist;
  for (auto& [name, relation] : bare.relations) relation.triggers.clear();
  const std::string expected = policy::watch_triggers_script(bare, {});
  std::vector<Drift> drifts;
  for (const auto& row :
       ControlConnection(jurisdiction.engine, database.name())
           .run("SELECT proname, prosrc FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace "
                "WHERE nspname = 'trias_private' AND starts_with(proname, 'trias_audit_')")) {
    if (!expected.contains(row[0]) || expected.contains(policy::quote_literal(row[1]))) continue;
    drifts.push_back({"routine trias_private." + row[0] + "()", "was altered",
                      fmt::format("DROP FUNCTION trias_private.{} CASCADE", policy::quote_name(row[0]))});
  }
  return drifts;
}

std::vector<Drift> drifts_in(Jurisdiction& jurisdiction, Database& database) {
  std::vector<Drift> drifts;
  if (!runs_citus(jurisdiction)) drifts = compare_with_fresh(jurisdiction, database.name());
  std::ranges::move(altered_audit_triggers(jurisdiction, database), std::back_inserter(drifts));
  return drifts;
}

void report_catalog(const policy::Catalog& catalog, std::vector<Finding>& findings) {
  policy::NameSet told;
  for (const auto* problems : {&catalog.problems, &catalog.missing}) {
    for (const policy::Problem& problem : *problems) {
      if (!told.insert(problem.message).second) continue;
      findings.push_back({true, "drift", "policy", problem.message,
                          problem.help.empty() ? "Change the policy to match" : problem.help});
    }
  }
  for (const auto& [oid, relation] : catalog.by_oid) {
    if (relation->fault.empty() || !told.insert(relation->fault).second) continue;
    const bool is_guard = relation->labelled && !relation->is_view() && !relation->guard_intact;
    findings.push_back(
        {true, "drift", relation->display(), relation->fault + ", so Trias refuses it",
         is_guard ? std::string(repair_advice) : "Undo the change, or apply a policy that allows for it"});
  }
  for (const policy::StoredCode& code : catalog.code) {
    if (code.approved) continue;
    findings.push_back({true, "stored_code", code.name,
                        fmt::format("{} {}, and is not approved", code.name, code.reason),
                        "Drop it, or review it with `trias policy plan` and apply the policy"});
  }
}

}  // namespace

std::vector<Finding> find_drift(Jurisdiction& jurisdiction, const std::string& database) {
  const std::shared_ptr<Database> governed = jurisdiction.database(database);
  governed->refresh();
  std::vector<Finding> findings;
  for (const Drift& drift : drifts_in(jurisdiction, *governed)) {
    findings.push_back({true, "drift", drift.object, fmt::format("{} {}", drift.object, drift.how),
                        drift.remedy ? std::string(repair_advice)
                                     : "Undo the change, or restore the database from a backup"});
  }
  const std::shared_ptr<const Regime> regime = governed->regime();
  if (!regime->failure.empty()) {
    findings.push_back({true, "drift", database,
                        "the policy can't be confirmed, so Trias refuses its tables: " + regime->failure,
                        std::string(repair_advice)});
  } else if (regime->catalog) {
    report_catalog(*regime->catalog, findings);
  }
  return findings;
}

void repair_drift(Jurisdiction& jurisdiction, const std::string& database) {
  const std::shared_ptr<Database> governed = jurisdiction.database(database);
  const std::shared_ptr<const Law> law = jurisdiction.law();
  std::string script = "SET LOCAL lock_timeout = '10s'; SET LOCAL check_function_bodies = off;\n";
  for (const Drift& drift : drifts_in(jurisdiction, *governed)) script += drift.remedy.value_or("") + ";\n";
  ControlConnection connection(jurisdiction.engine, database);
  connection.run(script);
  Enforcement enforcement(connection, jurisdiction.secrets);
  if (law->protected_databases.contains(database)) {
    enforcement.lock_schema();
    const auto catalog = enforcement.describe(governed->binding(*law));
    // Reading the labels could run a cast, and the control role runs no code that is unapproved.
    const bool may_read = std::ranges::all_of(catalog->code, [](const policy::StoredCode& code) {
      return code.approved || !code.name.starts_with("cast");
    });
    if (catalog->problems.empty()) {
      if (may_read) enforcement.check_data(*catalog);
      enforcement.install(*catalog, law->version, policy::Install::repair, false);
    }
    enforcement.set_claims(jurisdiction.store, *law->policy);
  }
  enforcement.commit();
  governed->refresh();
  governed->watch(Database::Urge::insist);
}

}  // namespace trias::proxy
