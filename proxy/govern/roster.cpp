#include "proxy/govern/roster.hpp"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <future>

namespace trias::proxy {

using namespace std::chrono_literals;

void Roster::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  const CancelKey key = entry.key;
  end_if_stale(entries_.insert_or_assign(key, std::move(entry)).first->second);
}

void Roster::remove(CancelKey key) {
  const std::lock_guard lock(mutex_);
  entries_.erase(key);
}

bool Roster::move(CancelKey key, CancelKey backend) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(key);
  if (entry.is_dismissed || entry.cancels > 0) return false;
  entry.backend = backend;
  end_if_stale(entry);
  return !entry.is_dismissed;
}

void Roster::end_if_stale(Entry& entry) {
  if (entry.backend.process == 0 || entry.backend.turn >= turn_) return;
  entry.is_dismissed = true;
  entry.backend = {};
  interrupt(entry, Interruption::end);
}

void Roster::fail_over(Turn turn) {
  const std::lock_guard lock(mutex_);
  turn_ = turn;
  for (auto& [key, entry] : entries_) end_if_stale(entry);
}

void Roster::interrupt(const Entry& entry, Interruption interruption) {
  boost::asio::post(entry.executor, [this, key = entry.key, interruption] {
    const std::lock_guard lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) found->second.interrupt(interruption);
  });
}

std::optional<CancelKey> Roster::begin_cancel(CancelKey key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  Entry& entry = found->second;
  interrupt(entry, Interruption::cancel);
  if (entry.backend.process == 0) return std::nullopt;
  ++entry.cancels;
  return entry.backend;
}

void Roster::end_cancel(CancelKey key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) --found->second.cancels;
}

bool Roster::has_process(std::int32_t process) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_,
                             [&](const auto& entry) { return entry.second.backend.process == process; });
}

Backends Roster::of_accounts(const policy::NameSet& accounts, std::string_view database) {
  const std::lock_guard lock(mutex_);
  Backends found;
  for (auto& [key, entry] : entries_) {
    if (!accounts.contains(entry.account) || (!database.empty() && entry.database != database)) continue;
    entry.is_dismissed = true;
    if (entry.backend.process == 0) {
      interrupt(entry, Interruption::end);
    } else {
      found.push_back(entry.backend.process);
    }
  }
  return found;
}

Backends Roster::running(const std::string& database, Sought sought) const {
  const auto wanted = std::make_shared<const Sought>(std::move(sought));
  std::vector<std::pair<std::int32_t, std::future<bool>>> answers;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, entry] : entries_) {
      if (entry.database != database || entry.backend.process == 0) continue;
      const auto answer = std::make_shared<std::promise<bool>>();
      answers.emplace_back(entry.backend.process, answer->get_future());
      boost::asio::post(entry.executor, [this, key = key, backend = entry.backend, wanted, answer] {
        const std::lock_guard own_thread(mutex_);
        const auto session = entries_.find(key);
        // One that has moved since has decided under all that was published.
        answer->set_value(session != entries_.end() && session->second.backend == backend &&
                          session->second.is_running(*wanted));
      });
    }
  }
  Backends found;
  const auto deadline = std::chrono::steady_clock::now() + 5s;  // the threads may have been stopped
  for (auto& [process, answer] : answers) {
    if (answer.wait_until(deadline) != std::future_status::ready || answer.get()) found.push_back(process);
  }
  return found;
}

}  // namespace trias::proxy
