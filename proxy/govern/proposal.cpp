#include "proxy/govern/proposal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "policy/catalog/encryption.hpp"
#include "policy/decide/script.hpp"
#include "policy/install/notes.hpp"
#include "policy/install/withheld_statistics.hpp"
#include "policy/model/changes.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/govern/slots.hpp"
#include "proxy/keys/extension.hpp"
#include "proxy/login/sources.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;
using policy::display_name;

// Applying a policy approves the code that it lists, and keys, checks, indexes and defaults, as they stand.
bool would_be_approved(const policy::StoredCode& code) {
  return code.approved || code.listed || code.stands_as_found;
}

// Those that are still there after a while, as `find` tells.
Backends outlasting(const std::function<Backends()>& find) {
  Backends left = find();
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (!left.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(10ms);
    const Backends now = find();
    std::erase_if(left, [&](std::int32_t process) { return std::ranges::count(now, process) == 0; });
  }
  return left;
}

}  // namespace

Proposal::Part::Part(Jurisdiction& jurisdiction, const std::string& name)
    : database(jurisdiction.database(name)),
      connection(jurisdiction.engine, name),
      enforcement(connection, jurisdiction.secrets) {}

Proposal::Proposal(Jurisdiction& jurisdiction, const PolicyFile& file, bool locks)
    : jurisdiction_(jurisdiction),
      file_(file),
      current_(jurisdiction.law()),
      law_(make_law(file.text, file.name, jurisdiction.engine.database,
                    jurisdiction.store.sealed_databases())) {
  std::vector<policy::Problem> problems =
      check_new_logins(jurisdiction.login_sources, *current_->policy, *law_->policy);
  check_names(problems);
  policy::NameSet databases = current_->protected_databases;
  databases.insert(law_->protected_databases.begin(), law_->protected_databases.end());
  for (const std::string& name : databases) review(name, locks, problems);
  if (!problems.empty()) throw policy::PolicyError(file.name, std::move(problems));
}

void Proposal::check_names(std::vector<policy::Problem>& problems) const {
  for (const auto& [name, user] : law_->policy->users) {
    const std::optional<Account> account = jurisdiction_.store.account(name);
    if (!account || account->role == policy::AdminRole::none) continue;
    problems.push_back(
        {user.place, display_name(name) + " is an administrator, and so can hold no clearance or exemption",
         "Give the person a second account."});
  }
  for (const policy::RoutineRule& rule : law_->policy->routines) {
    if (law_->protected_databases.contains(rule.name.database.empty() ? jurisdiction_.engine.database
                                                                      : rule.name.database))
      continue;
    problems.push_back({rule.place,
                        "routine " + rule.name.display() + " is in a database that has no protected tables",
                        "Routines there need no approval, and anyone may call them."});
  }
}

void Proposal::review(const std::string& database, bool locks, std::vector<policy::Problem>& problems) {
  if (!jurisdiction_.maintenance.has_database(database)) {
    for (const policy::TableRule* rule : policy::rules_for(*law_->policy, database, false)) {
      if (!rule->pending)
        problems.push_back({rule->place, "there is no database " + display_name(database),
                            "Set pending: true if it will be created later."});
    }
    return;
  }
  Part& part = parts_.emplace_back(jurisdiction_, database);
  if (locks) part.enforcement.lock_schema();
  part.catalog = part.enforcement.describe(part.database->binding(*law_));
  if (!part.catalog->slots.empty()) approve_decryptions(part);
  const policy::Catalog& catalog = *part.catalog;
  if (catalog.problems.empty()) check_conversion(part, problems);
  if (catalog.rules.empty()) return;
  for (const auto& row : part.connection.run(std::string(policy::lingering_statistics_query())))
    part.lingering.push_back(row[0]);
  problems.insert(problems.end(), catalog.missing.begin(), catalog.missing.end());
  problems.insert(problems.end(), catalog.problems.begin(), catalog.problems.end());
  for (const policy::StoredCode& code : catalog.code) {
    if (!code.approved && would_be_approved(code)) law_->approvals.insert({database, code.digest});
  }
  // Reading the labels could run a cast, and the control role runs no code that is unapproved.
  const bool may_run = std::ranges::all_of(catalog.code, [](const policy::StoredCode& code) {
    return would_be_approved(code) || !code.name.starts_with("cast");
  });
  if (!catalog.problems.empty() || !may_run) return;
  for (policy::Problem& problem : part.enforcement.check_data(catalog))
    problems.push_back(std::move(problem));
}

void Proposal::approve_decryptions(Part& part) {
  const policy::NameSet approvals =
      decryption_approvals(*part.enforcement.describe(part.database->binding(*current_)), *part.catalog);
  if (approvals.empty()) return;
  for (const std::string& approval : approvals) law_->approvals.insert({part.database->name(), approval});
  part.catalog = part.enforcement.describe(part.database->binding(*law_));
}

void Proposal::check_conversion(Part& part, std::vector<policy::Problem>& problems) const {
  const policy::Catalog& catalog = *part.catalog;
  if (catalog.trusts_engine && encrypts(catalog.rules)) install_extension(part.connection);
  std::vector<ColumnChange> changes;
  const std::vector<Misfit> misfits = find_misfits(catalog, jurisdiction_.keys);
  changes.reserve(misfits.size());
  for (const Misfit& misfit : misfits) changes.push_back(outline_change(catalog, misfit));
  if (changes.empty()) return;
  for (const Obstacle& obstacle : find_obstacles(part.connection, changes)) {
    const policy::Relation& table = *catalog.find(obstacle.table);
    const policy::Column& column = *table.column(obstacle.column);
    problems.push_back({column.rule != nullptr ? column.rule->place : policy::Place(),
                        fmt::format("{} wouldn't survive the change to how {} is stored: {}", obstacle.object,
                                    policy::column_display(table, column), obstacle.reason),
                        "Have the data administrator drop it first."});
  }
  if (!problems.empty() || !catalog.trusts_engine || jurisdiction_.converter.is_running()) return;
  try {
    rehearse_misfits(part.connection, misfits, changes);
  } catch (const EngineError& error) {
    // If the tables are busy, the conversion itself will find and report it.
    if (error.sqlstate == "55P03" || error.sqlstate == "40P01") return;
    if (error.sqlstate != "0A000") throw;
    problems.push_back(
        {{}, error.what(), "Have the data administrator drop it, or cast the column to its own type there."});
  }
}

std::vector<NeededApproval> Proposal::stored_code() const {
  std::vector<NeededApproval> all;
  for (const Part& part : parts_) {
    if (part.catalog->rules.empty()) continue;
    const std::string& database = part.database->name();
    const std::string where =
        database == jurisdiction_.engine.database ? "" : " in database " + display_name(database);
    for (const policy::StoredCode& code : part.catalog->code) {
      if (!code.stands_as_found)
        all.push_back({code.name + where, code.reason, code.digest, code.sql, would_be_approved(code)});
    }
  }
  return all;
}

PolicyPlan Proposal::plan(const std::string& script) const {
  const policy::Policy& proposed = *law_->policy;
  PolicyPlan plan{.changes = policy::describe_changes(*current_->policy, proposed),
                  .stored_code = stored_code(),
                  .version = current_->version};
  for (const auto& [name, user] : proposed.users) {
    const std::optional<Account> account = jurisdiction_.store.account(name);
    if (account && (account->claimed || user.login != policy::LoginMethod::password)) continue;
    plan.notes.push_back(fmt::format(
        "{} {}, so its entry has no effect yet, except on an application that names it as its end user",
        display_name(name), account ? "is unclaimed" : "has no account"));
  }
  std::vector<const policy::Catalog*> catalogs;
  for (const Part& part : parts_) {
    if (part.catalog->rules.empty()) continue;
    catalogs.push_back(part.catalog.get());
    for (std::string& note : policy::notes_on(*part.catalog)) plan.notes.push_back(std::move(note));
    plan.notes.insert(plan.notes.end(), part.lingering.begin(), part.lingering.end());
  }
  if (catalogs.empty()) catalogs.push_back(nullptr);
  // A script doesn't say where it will run, and a digest holds in every database.
  const policy::Subject migrator(proposed, "data_admin", policy::AdminRole::data, false);
  std::vector<policy::ScriptNeed> needs;
  std::set<std::pair<int, std::string>> listed;
  for (const policy::Catalog* catalog : catalogs) {
    const policy::Schemas schemas =
        catalog != nullptr ? policy::protected_schemas(*catalog) : policy::Schemas();
    for (const policy::ScriptNeed& need : policy::script_needs(
             script,
             {proposed, migrator, *jurisdiction_.builtins, law_->protected_databases, catalog, schemas})) {
      if (listed.emplace(need.line, need.digest).second) needs.push_back(need);
    }
  }
  std::ranges::stable_sort(needs, {}, &policy::ScriptNeed::line);
  for (const policy::ScriptNeed& need : needs) {
    plan.statements.push_back(
        {fmt::format("statement at line {}", need.line), need.concern, need.digest, need.sql, need.approved});
  }
  return plan;
}

std::int64_t Proposal::apply(const std::string& author) {
  std::vector<policy::Problem> unapproved;
  for (const NeededApproval& code : stored_code()) {
    if (code.approved) continue;
    unapproved.push_back(
        {{},
         fmt::format("{} {}, and is not approved", code.object, code.reason),
         fmt::format("Drop it, list a routine under `routines`, or list {} under `approved`.", code.digest)});
  }
  if (!unapproved.empty()) throw policy::PolicyError(file_.name, std::move(unapproved));

  law_->version = current_->version + 1;
  for (Part& part : parts_) {
    part.enforcement.install(*part.catalog, law_->version, policy::Install::repair, true);
    part.enforcement.set_claims(jurisdiction_.store, *law_->policy);
    part.catalog = part.enforcement.describe(part.database->binding(*law_));
  }
  for (const std::string& name : law_->protected_databases) {
    if (encrypts(policy::rules_for(*law_->policy, name, name == jurisdiction_.engine.database)))
      jurisdiction_.store.set_sealed(name, true);
  }
  auto no_logins = jurisdiction_.change_logins(*law_->policy);
  // From here on it is in force: a database that fails to commit is refused until it has caught up.
  jurisdiction_.store.add_policy({.author = author, .text = file_.text, .approvals = law_->approvals});
  std::vector<std::shared_ptr<const Regime>> before;
  for (Part& part : parts_) {
    before.push_back(part.database->regime());
    part.database->adopt(law_, [&] {
      part.enforcement.commit();
      return part.catalog;
    });
  }
  jurisdiction_.enact(law_);
  if (no_logins) no_logins.unlock();
  jurisdiction_.converter.wake();
  auto regime = before.begin();
  for (Part& part : parts_) end_stragglers(part, **regime++);
  return law_->version;
}

// Statements that were decided under the old policy get a moment to finish, and then their sessions end.
void Proposal::end_stragglers(Part& part, const Regime& before) {
  if (part.catalog->rules.empty()) return;
  const std::string& database = part.database->name();
  policy::NameSet names = part.catalog->protected_names;
  for (const auto& [name, relation] : part.catalog->relations) names.insert(name);
  for (const auto& [name, routine] : part.catalog->privileged) names.insert(name);
  // Until now nothing was checked here, so any statement or open write may yet store code.
  const bool is_first = !before.law->protected_databases.contains(database);
  jurisdiction_.maintenance.terminate(outlasting([&] {
    return jurisdiction_.roster.running(database,
                                        {is_first ? std::nullopt : std::optional(names), law_->version});
  }));
  if (!is_first) return;
  const std::string newest = part.connection.run("SELECT xid(pg_current_xact_id())").at(0).at(0);
  jurisdiction_.maintenance.terminate(outlasting([&] {
    Backends writers;
    for (const auto& row :
         part.connection.query("SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
                               "AND age(backend_xid) > age($1::xid)",
                               {newest})) {
      if (jurisdiction_.roster.has_process(std::stoi(row[0]))) writers.push_back(std::stoi(row[0]));
    }
    return writers;
  }));
  part.database->refresh();
}

}  // namespace trias::proxy
