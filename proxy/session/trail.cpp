#include "proxy/session/trail.hpp"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/this_coro.hpp>

#include "proxy/wire/signal.hpp"

namespace trias::proxy {
namespace {

using audit::Fate;

// The log's thread may answer after the waiter, and even its thread, has gone.
struct Wait {
  std::mutex mutex;
  wire::Signal* waiter = nullptr;
  std::optional<bool> is_synced;
};

}  // namespace

void Trail::add(Ending ending) {
  const audit::Result& result = ending.result;
  if (result.outcome != audit::Outcome::ok || result.is_dismissed || result.transaction != Fate::unknown)
    return finish(ending);
  needs_disk_ = needs_disk_ || ending.writes;
  open_.push_back({ending.sequence, unwritten_.size(), ending.writes, std::move(ending.told)});
  unwritten_.push_back(std::move(ending));
}

void Trail::finish(const Ending& ending) {
  audit::Result result = ending.result;
  const std::string names = ending.fired.names();
  result.audit_rules = names;
  auditor_.log.finish(ending.sequence, result);
  auditor_.raise_alerts(ending.fired, ending.sequence);
}

void Trail::write() {
  for (const Ending& ending : unwritten_) finish(ending);
  unwritten_.clear();
}

void Trail::settle_from(std::size_t first, Fate fate) {
  for (; open_.size() > first; open_.pop_back()) {
    const Open& record = open_.back();
    if (record.told) *record.told = fate;
    needs_disk_ = needs_disk_ || (record.writes && fate != Fate::rolled_back);
    if (record.unwritten_at < unwritten_.size() &&
        unwritten_[record.unwritten_at].sequence == record.sequence) {
      unwritten_[record.unwritten_at].result.transaction = fate;
    } else {
      auditor_.log.settle(record.sequence, fate);
    }
  }
}

void Trail::end(Fate fate) {
  settle_from(0, fate);
  savepoints_.clear();
  has_failed_ = false;
}

void Trail::on_completion(std::string_view tag, std::string_view savepoint) {
  if (savepoint.empty()) {
    if (tag == "COMMIT") end(Fate::committed);
    if (tag == "ROLLBACK") end(Fate::rolled_back);
    if (tag == "PREPARE TRANSACTION") end(Fate::prepared);
    return;
  }
  if (tag == "SAVEPOINT") return savepoints_.push_back({std::string(savepoint), open_.size()});
  while (!savepoints_.empty() && savepoints_.back().name != savepoint) savepoints_.pop_back();
  if (savepoints_.empty()) return;
  if (tag == "RELEASE") return savepoints_.pop_back();
  settle_from(savepoints_.back().open_before, Fate::rolled_back);
  has_failed_ = false;
}

void Trail::on_ready(char status) {
  if (status == 'I') end(has_failed_ ? Fate::rolled_back : Fate::committed);
}

wire::Task<bool> Trail::await_disk() {
  if (is_broken_) co_return false;
  needs_disk_ = false;
  const wire::Executor home = co_await boost::asio::this_coro::executor;
  wire::Signal signal(home);
  const auto wait = std::make_shared<Wait>();
  wait->waiter = &signal;
  const auto leave = [](Wait* left) {
    const std::lock_guard lock(left->mutex);
    left->waiter = nullptr;
  };
  const std::unique_ptr<Wait, decltype(leave)> waiting(wait.get(), leave);
  std::function<void(bool)> done = [wait, home](bool is_synced) {
    const std::lock_guard lock(wait->mutex);
    if (wait->waiter == nullptr) return;
    boost::asio::post(home, [wait, is_synced] {
      wait->is_synced = is_synced;
      if (wait->waiter != nullptr) wait->waiter->wake();
    });
  };
  auditor_.log.when_synced(std::move(done));
  while (!wait->is_synced) co_await signal.wait();
  co_return *wait->is_synced;
}

}  // namespace trias::proxy
