#include "proxy/session/watch_work.hpp"

#include <algorithm>

namespace trias::proxy {

void WatchWork::note_run(const policy::Plan& plan, const Regime& regime) {
  if (plan.may_change_schema && regime.is_watched) is_open_ = true;
  if (plan.may_change_schema || plan.effect == policy::Effect::ends) own_ = nullptr;
}

wire::Task<> WatchWork::catch_up(std::shared_ptr<const policy::Catalog> catalog) {
  Workers& workers = seat_.jurisdiction.workers;
  if (!is_open_ || !seat_.database.regime()->watchlist)
    co_await workers.run([&] { seat_.database.watch(Database::Urge::if_doubted); });
  const std::shared_ptr<const Regime> regime = seat_.database.regime();
  if (regime->is_watched && !regime->watchlist) {
    throw policy::Refusal("58000", "Trias can't yet tell which statements the audit rules are about",
                          "Try again shortly.");
  }
  if (!is_open_ || !regime->is_watched) co_return;
  const std::vector<policy::WatchRule>& rules = regime->rules->watching(seat_.database.name());
  const bool was_empty = seat_.relay.is_batch_empty();
  const std::string description = co_await seat_.run_as_control({}, policy::watchlist_query(rules), nullptr);
  if (was_empty) seat_.relay.sync(Request::Reply::internal);
  // A trial of the condition could fail the client's transaction.
  const auto find_fault = [&](const std::string& check) -> std::string {
    const auto is_sound = [&](const policy::Watch& watch) {
      return watch.check == check && watch.fault.empty();
    };
    return std::ranges::any_of(regime->watchlist->watches, is_sound) ? "" : "its condition is untried";
  };
  co_await workers.run(
      [&] { own_ = policy::bind_watchlist({rules, catalog.get(), find_fault}, description); });
  rules_ = regime->rules;
  law_ = regime->law;
}

void WatchWork::close() {
  is_open_ = false;
  own_ = nullptr;
  seat_.database.doubt_watchlist();
}

}  // namespace trias::proxy
