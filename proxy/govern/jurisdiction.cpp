#include "proxy/govern/jurisdiction.hpp"

#include <fmt/core.h>

#include "policy/sql/quote.hpp"
#include "proxy/govern/slots.hpp"
#include "proxy/login/standing.hpp"

namespace trias::proxy {
namespace {

// Whether a session that logged in as `before` is still all that `after` would be.
bool has_same_standing(const Account& before, const std::optional<Account>& after) {
  return after && after->role_oid == before.role_oid && after->role == before.role &&
         after->claimed == before.claimed && after->login == before.login;
}

}  // namespace

std::shared_ptr<Law> make_law(std::string_view text, std::string_view file,
                              const std::string& default_database,
                              const std::set<std::string>& sealed_databases) {
  auto law = std::make_shared<Law>();
  law->protected_databases.insert(sealed_databases.begin(), sealed_databases.end());
  law->policy = std::make_shared<const policy::Policy>(policy::load_policy(text, file));
  for (const policy::TableRule& rule : law->policy->tables) {
    law->protected_databases.insert(rule.name.database.empty() ? default_database : rule.name.database);
  }
  return law;
}

Jurisdiction::Jurisdiction(EngineAddress address, Store& accounts, const Secrets& root, audit::Log& audit_log,
                           KeyStore& column_keys)
    : Foundations{std::move(address), accounts, root, column_keys},
      auditor(
          audit_log, root,
          read_rules(store.audit_rules().value_or("version: 1"), "the audit rules in force", engine.database)
              .rules),
      maintenance(engine) {
  builtins = std::make_shared<const policy::Builtins>(maintenance.query(policy::Builtins::query).at(0).at(0));
  PolicyVersion current = store.current_policy().value_or(PolicyVersion{.text = "version: 1"});
  const std::shared_ptr<Law> law =
      make_law(current.text, "the policy in force", engine.database, store.sealed_databases());
  law->version = current.number;
  law->approvals = std::move(current.approvals);
  law_ = law;
  for (const std::string& name : store.sealed_databases()) {
    if (!maintenance.has_database(name)) continue;
    ControlConnection connection(engine, name);
    Slots(connection, keys).check_keys();
  }
  converter.wake();
  engine.on_failover([this](Turn turn) { roster.fail_over(turn); });
}

std::shared_ptr<const Law> Jurisdiction::law() const {
  const std::lock_guard lock(mutex_);
  return law_;
}

std::shared_ptr<Database> Jurisdiction::database(const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Database>& known = databases_[name];
  if (!known) known = std::make_shared<Database>(*this, name, law_, auditor.rules());
  return known;
}

void Jurisdiction::enact(const std::shared_ptr<const Law>& law) {
  std::unique_lock lock(mutex_);
  law_ = law;
  const auto all = databases_;
  lock.unlock();
  for (const auto& [name, database] : all) {
    if (database->regime()->law != law) database->adopt(law, [] { return nullptr; });
  }
}

void Jurisdiction::enact(const std::shared_ptr<const Rulebook>& rules) {
  const std::lock_guard lock(mutex_);
  auditor.adopt(rules);
  for (const auto& [name, database] : databases_) database->adopt_rules(rules);
}

bool Jurisdiction::admit(const Account& account, Roster::Entry entry) {
  const std::shared_lock lock(admitting_);
  if (!has_same_standing(account, standing_under(*law()->policy, store, account.name))) return false;
  roster.add(std::move(entry));
  return true;
}

// A session that the data administrator opened by a password must never gain what a new login brings.
std::unique_lock<std::shared_mutex> Jurisdiction::change_logins(const policy::Policy& next) {
  const std::shared_ptr<const policy::Policy> current = law()->policy;
  policy::NameSet changed;
  for (const policy::Policy* each : {current.get(), &next}) {
    for (const auto& [name, user] : each->users) {
      if (current->login_of(name) != next.login_of(name)) changed.insert(name);
    }
  }
  if (changed.empty()) return {};
  std::unique_lock no_logins(admitting_);
  maintenance.terminate(roster.of_accounts(changed));
  return no_logins;
}

void Jurisdiction::change_accounts(const std::function<void(Store&)>& change) {
  const std::lock_guard still(changing);
  const std::unique_lock no_logins(admitting_);
  const std::vector<Account> before = store.accounts();
  std::exception_ptr failure;
  try {
    change(store);
  } catch (...) {
    failure = std::current_exception();  // what it had changed by then must still take effect
  }
  const std::shared_ptr<const policy::Policy> in_force = law()->policy;
  policy::NameSet outdated;
  policy::NameSet known;
  for (const Account& account : before) {
    known.insert(account.name);
    if (!has_same_standing(standing_under(*in_force, account),
                           standing_under(*in_force, store, account.name)))
      outdated.insert(account.name);
  }
  // An account that needs no claim holds its entry from the moment that it is made.
  for (const auto& [name, user] : in_force->users) {
    if (user.login != policy::LoginMethod::password && !known.contains(name) && store.account(name))
      outdated.insert(name);
  }
  // First, since a session that the data administrator opened must never gain what the holder claims.
  maintenance.terminate(roster.of_accounts(outdated));
  for (const Account& account : before) {
    const std::optional<Account> now =
        outdated.contains(account.name) ? store.account(account.name) : std::nullopt;
    if (now && now->role != account.role) share_ownership(*now, now->role == policy::AdminRole::data);
  }
  if (!outdated.empty()) {
    for (const std::string& name : law()->protected_databases) {
      if (maintenance.has_database(name)) database(name)->update_claims();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// Data administrators all act as the role data_admin, which therefore owns what any of them makes.
void Jurisdiction::share_ownership(const Account& account, bool shares) {
  const std::string name = policy::quote_name(account.name);
  if (account.name == "data_admin") return;
  maintenance.query(
      fmt::format(fmt::runtime(shares ? "GRANT data_admin TO {}" : "REVOKE data_admin FROM {}"), name));
  maintenance.query(fmt::format("ALTER ROLE {} {}", name, shares ? "SET role = data_admin" : "RESET role"));
}

void Jurisdiction::release_if_plain(const std::string& database_name, const Law& converted) {
  const auto rules = policy::rules_for(*converted.policy, database_name, database_name == engine.database);
  if (encrypts(rules)) return;
  const std::lock_guard still(changing);
  if (law()->version != converted.version) return;
  store.set_sealed(database_name, false);
  if (!rules.empty()) return;
  const auto narrower = std::make_shared<Law>(*law());
  narrower->protected_databases.erase(database_name);
  enact(narrower);
}

void Jurisdiction::let_go_of(const std::string& database_name) {
  if (database_name == engine.database) maintenance.disconnect();
  if (law()->protected_databases.contains(database_name) || !auditor.rules()->watching(database_name).empty())
    database(database_name)->disconnect();
}

}  // namespace trias::proxy
