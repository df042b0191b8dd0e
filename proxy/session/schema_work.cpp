#include "proxy/session/schema_work.hpp"

#include <algorithm>
#include <thread>

#include "policy/decide/schema_change.hpp"
#include "policy/install/install.hpp"
#include "policy/install/slots.hpp"
#include "policy/install/stored_labels.hpp"
#include "policy/install/withheld_statistics.hpp"
#include "proxy/govern/slots.hpp"
#include "proxy/session/new_columns.hpp"

namespace trias::proxy {

using namespace std::chrono_literals;
using wire::Task;

Task<> SchemaWork::open(ExecutionPointer on_behalf_of) {
  if (catalog_) co_return;
  co_await seat_.run_as_control(std::string(policy::schema_lock_script()), {}, on_behalf_of);
  is_open_ = true;
  // A policy that was being applied had the lock until now.
  co_await seat_.jurisdiction.workers.run([&] { seat_.database.await_adoption(); });
  const std::shared_ptr<const Regime> regime = seat_.database.regime();
  law_ = regime->law;
  if (regime->catalog) {
    const std::string fingerprint =
        co_await seat_.run_as_control({}, policy::fingerprint_query(regime->catalog->rules), on_behalf_of);
    if (fingerprint == regime->catalog->fingerprint) catalog_ = regime->catalog;
  }
  if (!catalog_) catalog_ = co_await describe(on_behalf_of);
  co_await seat_.run_as_control(std::string(policy::schema_change_script()), {}, on_behalf_of);
}

Task<SchemaWork::CatalogPointer> SchemaWork::describe(ExecutionPointer on_behalf_of) {
  const std::string& name = seat_.database.name();
  const auto rules = policy::rules_for(*law_->policy, name, name == seat_.jurisdiction.engine.database);
  const std::string description =
      co_await seat_.run_as_control({}, policy::describe_query(rules), on_behalf_of);
  CatalogPointer catalog;
  co_await seat_.jurisdiction.workers.run(
      [&] { catalog = policy::bind_catalog(seat_.database.binding(*law_), description); });
  co_return catalog;
}

Task<> SchemaWork::check(const policy::Plan& plan, ExecutionPointer execution) {
  const CatalogPointer before = std::exchange(catalog_, nullptr);
  if (const std::string script = policy::statistics_after_ddl_script(*before); !script.empty())
    co_await seat_.run_as_control(script, {}, execution);
  CatalogPointer after = co_await describe(execution);
  policy::check_schema_change(plan, *before, *after);
  const bool has_fitted = co_await fit_new_columns(seat_, plan, *before, *after, execution);
  if (has_fitted) {
    has_converted_ = true;
    after = co_await describe(execution);
  }
  std::set<CodeApproval> approvals;
  for (const std::string& digest : policy::check_schema_change(plan, *before, *after))
    approvals.insert({seat_.database.name(), digest});
  if (!approvals.empty())
    co_await seat_.jurisdiction.workers.run(
        [&] { seat_.jurisdiction.store.add_statement_approvals(approvals); });
  const bool installed = co_await protect_new_tables(*after, plan.approved, execution);
  if (installed || !approvals.empty()) after = co_await describe(execution);

  if (!after->slots.empty())
    co_await seat_.run_as_control(std::string(policy::row_types_script), {}, execution);

  const policy::CatalogChange change = policy::compare_catalogs(before.get(), *after);
  policy::NameSet names = change.changed;
  names.insert(change.tightened.begin(), change.tightened.end());
  seat_.database.announce(seat_.process, names, after);
  if (!change.tightened.empty())
    co_await seat_.jurisdiction.workers.run([&] { hold_back_others(change.tightened); });
  catalog_ = std::move(after);
}

Task<bool> SchemaWork::protect_new_tables(const policy::Catalog& catalog, bool approved,
                                          ExecutionPointer execution) {
  policy::Installation installation =
      install_tables(catalog, approved ? policy::Install::repair : policy::Install::new_tables);
  if (installation.script.empty()) co_return false;
  for (const policy::Relation* table : installation.newly_labelled) {
    const std::string labels =
        co_await seat_.run_as_control(label_stability_script(*table), labels_query(*table), execution);
    const policy::LabelWork work = review_labels(*table, catalog.policy->labels, labels);
    if (!work.relabel.empty()) {
      throw policy::denied(table->display() + " would have rows whose label is NULL or malformed",
                           "Give every row a label first.");
    }
    installation.script += work.enrol;
  }
  co_await seat_.run_as_control(installation.script, {}, execution);
  co_return true;
}

// A statement that was sent before the change, and reaches the name after it, would be unprotected.
void SchemaWork::hold_back_others(const policy::NameSet& tightened) const {
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    Backends others = seat_.jurisdiction.roster.running(seat_.database.name(), {tightened});
    std::erase(others, seat_.process);
    if (others.empty()) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 5s) {
      throw policy::Refusal(
          "55P03", "another session has sent a statement that uses a name whose protection this one changes",
          "Try again when it has finished.");
    }
    if (waited > 200ms) seat_.jurisdiction.maintenance.cancel(others);  // they may be waiting for our locks
    std::this_thread::sleep_for(20ms);
  }
}

Task<int> SchemaWork::find_slot(const policy::Retyping& retyping) {
  int slot = 0;
  co_await seat_.jurisdiction.workers.run([&] {
    ControlConnection connection(seat_.jurisdiction.engine, seat_.database.name());
    slot = Slots(connection, seat_.jurisdiction.keys).find(retyping.type, retyping.key);
  });
  co_return slot;
}

Task<> SchemaWork::close() {
  is_open_ = false;
  catalog_ = nullptr;
  co_await seat_.jurisdiction.workers.run([&] { seat_.database.end_change(seat_.process); });
  if (std::exchange(has_converted_, false)) seat_.jurisdiction.converter.wake();  // to purge
}

}  // namespace trias::proxy
