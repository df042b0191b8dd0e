#include "proxy/adopt/release.hpp"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "policy/refusal.hpp"
#include "policy/rewrite/viewer.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/adopt/narrow_policy.hpp"
#include "proxy/adopt/role_release.hpp"
#include "proxy/adopt/steps.hpp"
#include "proxy/govern/audit_rules.hpp"
#include "proxy/govern/proposal.hpp"

namespace trias::proxy {
namespace {

constexpr const char* returns_sql =
#include "proxy/adopt/returns.sql.inc"
    ;
constexpr const char* dependents_sql =
#include "proxy/adopt/dependents.sql.inc"
    ;
constexpr const char* uninstall_sql =
#include "proxy/adopt/uninstall.sql.inc"
    ;
constexpr const char* withdraw_sql =
#include "proxy/adopt/withdraw.sql.inc"
    ;

std::vector<std::string> dependents_in(ControlConnection& connection, const std::string& database,
                                       bool is_sealed) {
  std::vector<std::string> obstacles;
  for (const auto& row : connection.query(dependents_sql, {is_sealed ? "t" : "f"})) {
    obstacles.push_back(fmt::format("{} in database {} depends on what Trias installed: drop or change it",
                                    row[0], policy::display_name(database)));
  }
  return obstacles;
}

// What a trusted engine keeps in its data directory. Whoever has loaded the library keeps it, since only its
// name goes.
void remove_files(ControlConnection& connection, bool of_all_databases) {
  if (!holds(connection, "current_setting('is_superuser') = 'on'")) return;
  for (const auto& row : connection.query(
           R"sql(SELECT name FROM pg_ls_dir('.') name, pg_database d WHERE datname = current_database()
              AND (name = 'trias_keys_' || d.oid OR ($1 AND name ~ '^trias_([0-9a-f]{16}\.so|keys_[0-9]+)$')))sql",
           {of_all_databases ? "t" : "f"}))
    connection.run(fmt::format("COPY (SELECT WHERE false) TO PROGRAM 'rm ./{}'", row[0]));
}

}  // namespace

Release::Release(Governor& governor, std::string database)
    : governor_(governor),
      jurisdiction_(governor.jurisdiction()),
      database_(std::move(database)),
      ledger_(jurisdiction_) {
  if (is_whole() && jurisdiction_.engine.is_bundled) {
    throw policy::unsupported(
        "the private engine can't be reached without Trias, so it can't be released as a whole",
        "Name a database, and take it elsewhere with pg_dump once it is released.");
  }
  if (runs_citus(jurisdiction_)) {
    throw policy::unsupported(
        "Trias can't take itself out of Citus's workers",
        "Apply a policy without the tables, which decrypts them and lifts their labels.");
  }
  if (is_whole()) {
    find_databases();
  } else {
    databases_.insert(database_);
  }
}

// An account's statements may have left our schemas in any database. One that nothing else points to, and
// that refuses the control role, as a managed service's own does, is passed over.
void Release::find_databases() {
  policy::NameSet known = ledger_.databases();
  known.insert(jurisdiction_.engine.database);
  known.merge(policy::NameSet(jurisdiction_.law()->protected_databases));
  known.merge(jurisdiction_.auditor.rules()->databases());
  for (const auto& row :
       jurisdiction_.maintenance.query("SELECT datname, EXISTS (SELECT FROM pg_shdepend WHERE refobjid = ANY "
                                       "($1) AND d.oid IN (dbid, objid)) "
                                       "FROM pg_database d WHERE datallowconn",
                                       {roles_parameter(doomed_accounts(jurisdiction_))})) {
    try {
      if (!known.contains(row[0]) && row[1] == "f") {
        ControlConnection connection(jurisdiction_.engine, row[0]);
        if (!has_our_schemas(connection)) continue;
      }
      databases_.insert(row[0]);
    } catch (const EngineError&) {
      unreachable_.push_back(row[0]);
    }
  }
}

// Code can run with its owner's rights. While Trias still governs other databases, a data administrator's
// code must therefore not pass to a role that may be a superuser, or have a clearance.
std::optional<boost::json::array> Release::returns(ControlConnection& connection, const std::string& database,
                                                   Outline& outline) {
  const ControlConnection::Rows rows = connection.query(
      with_ownable() + returns_sql, {boost::json::serialize(ledger_.moves(database)), is_whole() ? "t" : "f",
                                     roles_parameter(jurisdiction_.store.accounts())});
  std::vector<std::string> written;
  for (const auto& row : rows) {
    if (row[3] == "t") written.push_back(row[0]);
  }
  if (!written.empty()) {
    outline.notes.push_back(
        fmt::format("database {} has code that was written under Trias, in {}; {}",
                    policy::display_name(database), fmt::join(written, ", "),
                    is_whole() ? "review it first, since it may come to run with its new owner's rights"
                               : "so data_admin keeps all that it owns there: review the code, then REASSIGN "
                                 "OWNED on the engine"));
    if (!is_whole()) return std::nullopt;
  }
  boost::json::array moves;
  for (const auto& row : rows) {
    outline.changes.push_back({row[0], row[1]});
    moves.push_back(boost::json::parse(row[2]));
  }
  return moves;
}

void Release::outline_policy(const std::string& database, Outline& outline) {
  const std::shared_ptr<Database> governed = jurisdiction_.database(database);
  governed->refresh();
  const std::shared_ptr<const Regime> regime = governed->regime();
  for (const policy::TableRule* rule :
       policy::rules_for(*regime->law->policy, database, database == jurisdiction_.engine.database))
    outline.changes.push_back(
        {policy::rule_key(*rule), "table " + rule->name.display() + " leaves the policy"});
  if (!regime->catalog) return;
  for (const auto& [name, table] : regime->catalog->relations) {
    for (const policy::Column& column : table.columns) {
      if (column.slot == nullptr || table.is_view()) continue;
      const std::string shown = policy::column_display(table, column);
      outline.changes.push_back({table.display(), fmt::format("column {} is decrypted", shown)});
      if (column.is_stray)
        outline.obstacles.push_back(shown +
                                    " holds encrypted values but has no rule: give it one, or drop it");
    }
  }
}

// Applying what is left of the policy must not approve anything.
void Release::outline_others(Outline& outline) {
  const std::shared_ptr<const Law> law = jurisdiction_.law();
  for (const std::string& name : law->protected_databases) {
    if (name == database_ || !jurisdiction_.maintenance.has_database(name)) continue;
    jurisdiction_.database(name)->refresh();
    const std::shared_ptr<const Regime> regime = jurisdiction_.database(name)->regime();
    if (regime->failure.empty() &&
        (!regime->catalog || std::ranges::all_of(regime->catalog->code, &policy::StoredCode::approved)))
      continue;
    outline.obstacles.push_back(
        fmt::format("database {} has changed since the policy was applied: apply it again first",
                    policy::display_name(name)));
  }
}

Outline Release::lifting() {
  Outline outline;
  for (const std::string& database : databases_) outline_policy(database, outline);
  return outline;
}

Outline Release::outline() {
  Outline outline = lifting();
  for (const std::string& database : databases_) {
    const std::string name = policy::display_name(database);
    ControlConnection connection(jurisdiction_.engine, database);
    connection.run("SET jit = off");
    if (has_our_schemas(connection)) {
      outline.changes.push_back(
          {database,
           fmt::format("database {} loses all that Trias installed, and the audit rules on its tables",
                       name)});
      const bool is_sealed = jurisdiction_.store.sealed_databases().contains(database);
      std::ranges::move(dependents_in(connection, database, is_sealed),
                        std::back_inserter(outline.obstacles));
    }
    returns(connection, database, outline);
  }
  if (is_whole()) outline_roles(jurisdiction_, outline);
  if (!is_whole() && has_rules_to_lift()) outline_others(outline);
  for (const std::string& database : unreachable_)
    outline.notes.push_back(fmt::format("database {} refuses the control role, and is passed over",
                                        policy::display_name(database)));
  outline.notes.push_back(
      fmt::format("the accounts' open sessions{} are ended", is_whole() ? "" : " in the database"));
  outline.notes.emplace_back("whoever has a grant on a table then reads all of it");
  return outline;
}

bool Release::has_rules_to_lift() const {
  const std::shared_ptr<const Law> law = jurisdiction_.law();
  if (is_whole()) return !law->policy->tables.empty() || !law->policy->users.empty();
  return !policy::rules_for(*law->policy, database_, database_ == jurisdiction_.engine.database).empty();
}

void Release::lift_policy(const std::string& author) {
  const std::lock_guard still(jurisdiction_.changing);
  const PolicyVersion current = jurisdiction_.store.current_policy().value();
  const std::string rest =
      is_whole() ? "version: 1\n"
                 : policy_without(current.text, database_, database_ == jurisdiction_.engine.database);
  const PolicyFile file{"the policy that is left", rest};
  Proposal proposal(jurisdiction_, file, /*locks=*/true);
  if (is_whole()) forget_unused_passwords(jurisdiction_);
  proposal.apply(author);
}

bool Release::is_protected() const {
  const std::shared_ptr<const Law> law = jurisdiction_.law();
  return is_whole() ? !law->protected_databases.empty() : law->protected_databases.contains(database_);
}

ConversionStatus Release::await_decryption() {
  if (!is_protected()) return {};
  ConversionStatus status = governor_.await_conversion();
  if (!is_protected()) return {};
  if (!status.failure.empty()) {
    throw policy::Refusal("55000", "the columns can't be decrypted yet: " + status.failure,
                          "Run the release again once that is put right.");
  }
  if (!std::exchange(status.is_running, true)) jurisdiction_.converter.wake();
  return status;
}

void Release::lift_audit_rules(const std::string& author) {
  remove_audit_rules(jurisdiction_, author, [&](const audit::Rule& rule) {
    return rule.table && (is_whole() || rule.table->database == database_);
  });
}

void Release::clear(const std::string& database) {
  jurisdiction_.database(database)->disconnect();
  ControlConnection connection(jurisdiction_.engine, database);
  begin_handing_over(connection);
  if (has_our_schemas(connection)) {
    if (const auto obstacles = dependents_in(connection, database, false); !obstacles.empty())
      throw policy::Refusal("2BP01", fmt::format("{}", fmt::join(obstacles, "\n")),
                            "Then run the release again.");
    connection.run(uninstall_sql);
  }
  Outline told;
  const std::optional<boost::json::array> moves = returns(connection, database, told);
  if (moves) {
    hand_over(connection, *moves);
    connection.run(withdraw_sql);
  }
  if (is_whole()) disown_administrators(jurisdiction_, connection);
  connection.run("COMMIT");
  if (moves) ledger_.forget_moves(database);
  remove_files(connection, false);
}

void Release::finish(const std::string& author) {
  lift_audit_rules(author);
  // Nobody logs in meanwhile, and no policy is applied.
  governor_.change_accounts([&](Store& store) {
    if (is_protected())
      throw policy::Refusal("55000", "a policy was applied during the release", "Run the release again.");
    ledger_.settle();
    end_sessions(jurisdiction_, store.accounts(), database_);
    for (const std::string& database : databases_) clear(database);
    if (!is_whole()) return;
    ControlConnection connection(jurisdiction_.engine, jurisdiction_.engine.database);
    remove_files(connection, true);
    release_roles(jurisdiction_, connection);
    ledger_.close();
  });
}

}  // namespace trias::proxy
