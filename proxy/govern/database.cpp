#include "proxy/govern/database.hpp"

#include <spdlog/spdlog.h>

#include "proxy/govern/enforcement.hpp"
#include "proxy/govern/slots.hpp"

namespace trias::proxy {

using namespace std::chrono_literals;
using CatalogPointer = std::shared_ptr<const policy::Catalog>;

namespace {

// This takes no lock, so it may answer when the list can't be read.
bool is_known_to_stand(WatchKeeper& keeper, const policy::Watchlist& list,
                       const std::vector<policy::WatchRule>& rules) {
  try {
    return keeper.is_current(list, rules);
  } catch (const EngineError&) {
    return false;
  }
}

}  // namespace

Database::Database(const Foundations& foundations, std::string name, std::shared_ptr<const Law> law,
                   std::shared_ptr<const Rulebook> rules)
    : foundations_(foundations),
      name_(std::move(name)),
      keeper_(foundations.engine, foundations.secrets, name_) {
  Regime first{.law = std::move(law)};
  if (first.law->protected_databases.contains(name_)) first.failure = "its catalog has not been read yet";
  regime_ = std::make_shared<const Regime>(std::move(first));
  adopt_rules(std::move(rules));
}

std::shared_ptr<const Regime> Database::regime() const {
  const std::lock_guard lock(regime_mutex_);
  return regime_;
}

void Database::publish(const std::function<void(Regime&)>& change) {
  const std::lock_guard lock(regime_mutex_);
  auto next = std::make_shared<Regime>(*regime_);
  ++next->serial;
  change(*next);
  if (next->law != regime_->law || next->catalog != regime_->catalog) next->watch_doubted = next->serial;
  regime_ = std::move(next);
  serial_.store(regime_->serial, std::memory_order_release);
}

bool Database::take_turn_to_look(Clock::time_point now) {
  Clock::time_point due = next_look_.load(std::memory_order_relaxed);
  return now >= due && next_look_.compare_exchange_strong(due, now + 100ms);
}

void Database::announce(std::int32_t process, const policy::NameSet& names, CatalogPointer outcome,
                        Flux::Holds holds) {
  publish([&](Regime& regime) {
    Flux& flux = regime.flux[process];
    flux.holds = holds;
    flux.serial = regime.serial;
    flux.names.insert(names.begin(), names.end());
    flux.outcome = std::move(outcome);
  });
}

void Database::adopt_rules(std::shared_ptr<const Rulebook> rules) {
  publish([&](Regime& regime) {
    regime.is_watched = !rules->watching(name_).empty();
    regime.rules = std::move(rules);
    regime.watchlist = nullptr;
  });
}

void Database::doubt_watchlist() {
  publish([](Regime& regime) { regime.watch_doubted = regime.serial; });
}

void Database::watch(Urge urge) {
  std::unique_lock lock(watching_, std::defer_lock);
  if (urge != Urge::if_changed) lock.lock();
  if (!lock && !lock.try_lock()) return;
  if (!regime()->failure.empty() && urge != Urge::if_changed) refresh();
  const std::shared_ptr<const Regime> before = regime();
  // Without the catalog, a protected table would pass for a plain one.
  if (!before->failure.empty() || (urge != Urge::insist && !before->is_watched)) return;
  const std::vector<policy::WatchRule>& rules = before->rules->watching(name_);
  std::shared_ptr<const policy::Watchlist> list = before->watchlist;
  try {
    const bool stands = !before->doubts_watchlist() && urge != Urge::insist &&
                        (urge == Urge::if_doubted || keeper_.is_current(*list, rules));
    if (stands) return;
    list = keeper_.install(rules, before->catalog.get(), urge == Urge::insist || !list);
  } catch (const EngineError& error) {
    if (error.sqlstate != "55P03")
      spdlog::warn("the audited tables can't be read: SQLSTATE {}", error.sqlstate);
    if (list && !is_known_to_stand(keeper_, *list, rules)) list = nullptr;
  }
  if (rules.empty()) return keeper_.disconnect();
  publish([&](Regime& regime) {
    if (regime.rules != before->rules) return;
    regime.watchlist = std::move(list);
    regime.watch_read = before->serial;
  });
}

std::shared_ptr<const policy::Watchlist> Database::try_watching(const std::vector<policy::WatchRule>& rules) {
  refresh();
  const std::shared_ptr<const Regime> now = regime();
  if (!now->failure.empty()) throw EngineError("58000", now->failure);
  return WatchKeeper(foundations_.engine, foundations_.secrets, name_).read(rules, now->catalog.get(), true);
}

policy::Binding Database::binding(const Law& law) const {
  policy::Binding binding{law.policy, name_, name_ == foundations_.engine.database, foundations_.builtins};
  for (const std::set<CodeApproval>& approvals : {law.approvals, foundations_.store.statement_approvals()}) {
    for (const CodeApproval& approval : approvals) {
      if (approval.database == name_) binding.approvals.insert(approval.digest);
    }
  }
  binding.is_bundled = foundations_.engine.is_bundled;
  return binding;
}

void Database::refresh() {
  const std::lock_guard lock(work_);
  update(true);
}

void Database::look() {
  if (const std::unique_lock lock(work_, std::try_to_lock); lock) update(false);
  watch(Urge::if_changed);
}

void Database::await_adoption() { const std::lock_guard lock(adopting_); }

void Database::end_change(std::int32_t process) {
  refresh();
  publish([&](Regime& regime) { regime.flux.erase(process); });
}

void Database::update_claims() {
  const std::lock_guard lock(work_);
  reconciled_ = false;
  update(true);
}

void Database::disconnect() {
  const std::scoped_lock lock(watching_, work_);
  keeper_.disconnect();
  connection_.reset();
}

void Database::prepare_for_sessions() {
  if (regime()->catalog) return;
  ControlConnection connection(foundations_.engine, name_);
  Enforcement(connection, foundations_.secrets).commit();
}

void Database::adopt(std::shared_ptr<const Law> law, const std::function<CatalogPointer()>& commit) {
  const std::lock_guard lock(work_);
  const std::lock_guard adopting(adopting_);
  CatalogPointer catalog;
  std::string failure;
  try {
    catalog = commit();
  } catch (const EngineError& error) {
    failure = error.what();
  }
  if (!law->protected_databases.contains(name_)) {
    connection_.reset();
    catalog = nullptr;
    failure.clear();
  } else if (!catalog) {
    reconciled_ = false;
    if (failure.empty()) failure = "its catalog has not been read yet";
  }
  publish([&](Regime& regime) {
    regime.law = std::move(law);
    regime.catalog = std::move(catalog);
    regime.failure = std::move(failure);
  });
}

void Database::update(bool patient) {
  const std::shared_ptr<const Regime> before = regime();
  if (!before->law->protected_databases.contains(name_)) return;
  CatalogPointer catalog = before->catalog;
  std::string failure;
  try {
    // Over a new connection it may be another database of the same name.
    if (!connection_ || !connection_->healthy()) {
      reconciled_ = false;
      connection_.emplace(foundations_.engine, name_);
    }
    catalog = reconciled_ ? read_catalog(*before, patient) : reconcile(*before->law);
    reconciled_ = true;
  } catch (const EngineError& error) {
    if (!patient && reconciled_ && error.sqlstate == "55P03") return;
    connection_.reset();
    failure = error.what();
    if (failure != before->failure)
      spdlog::warn("the policy can't be confirmed in a database: SQLSTATE {}", error.sqlstate);
  }
  if (catalog == before->catalog && failure == before->failure) return;
  publish([&](Regime& regime) {
    regime.catalog = std::move(catalog);
    regime.failure = std::move(failure);
  });
}

// After a start, a crash in the middle of `policy apply`, or the creation of a database that the policy
// awaited.
CatalogPointer Database::reconcile(const Law& law) {
  Enforcement enforcement(*connection_, foundations_.secrets);
  const std::shared_ptr<const Regime> known = regime();
  if (enforcement.installed_version() != law.version) {
    enforcement.lock_schema();
    const CatalogPointer found = enforcement.describe(binding(law));
    if (!found->problems.empty()) throw EngineError("42P17", found->problems.front().message);
    enforcement.check_data(*found);
    enforcement.install(*found, law.version, policy::Install::repair, false);
  }
  enforcement.set_claims(foundations_.store, *law.policy);
  enforcement.commit();
  Slots slots(*connection_, foundations_.keys);
  slots.check_keys();
  slots.deliver_keys();
  return read_catalog(*known, true);
}

CatalogPointer Database::read_catalog(const Regime& regime, bool patient) {
  const auto rules = policy::rules_for(*regime.law->policy, name_, name_ == foundations_.engine.database);
  const std::string fingerprint = connection_->run(policy::fingerprint_query(rules)).at(0).at(0);
  const auto fits = [&](const CatalogPointer& catalog) {
    return catalog && catalog->fingerprint == fingerprint && catalog->policy == regime.law->policy;
  };
  if (fits(regime.catalog)) return regime.catalog;
  for (const auto& [process, flux] : regime.flux) {
    if (fits(flux.outcome)) return flux.outcome;
  }
  const std::string settings =
      fmt::format("SET LOCAL jit = off; SET LOCAL lock_timeout = '{}';", patient ? "10s" : "50ms");
  return policy::bind_catalog(binding(*regime.law),
                              connection_->run(settings + policy::describe_query(rules)).at(0).at(0));
}

}  // namespace trias::proxy
