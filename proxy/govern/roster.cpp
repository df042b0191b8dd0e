#include "proxy/govern/roster.hpp"

#include <boost/asio/post.hpp>
#include <future>

namespace trias::proxy {

using namespace std::chrono_literals;

void Roster::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  const CancelKey key = entry.key;
  entries_.insert_or_assign(key, std::move(entry));
}

void Roster::remove(CancelKey key) {
  const std::lock_guard lock(mutex_);
  entries_.erase(key);
}

bool Roster::has(CancelKey key) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(key);
}

bool Roster::has_process(std::int32_t process) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.lower_bound({process, INT32_MIN});
  return found != entries_.end() && found->first.process == process;
}

Backends Roster::of_accounts(const policy::NameSet& accounts) const {
  const std::lock_guard lock(mutex_);
  Backends found;
  for (const auto& [key, entry] : entries_) {
    if (accounts.contains(entry.account)) found.push_back(key.process);
  }
  return found;
}

Backends Roster::running(const std::string& database, Sought sought) const {
  const auto wanted = std::make_shared<const Sought>(std::move(sought));
  std::vector<std::pair<std::int32_t, std::future<bool>>> answers;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, entry] : entries_) {
      if (entry.database != database) continue;
      const auto answer = std::make_shared<std::promise<bool>>();
      answers.emplace_back(key.process, answer->get_future());
      boost::asio::post(entry.executor, [this, key = key, wanted, answer] {
        const std::lock_guard own_thread(mutex_);
        const auto session = entries_.find(key);
        answer->set_value(session != entries_.end() && session->second.is_running(*wanted));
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
