// The sessions that are open, on every thread.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "policy/sql/mentions.hpp"
#include "proxy/engine/login.hpp"

namespace trias::proxy {

using Backends = std::vector<std::int32_t>;  // the engine's process ids

// Statements that the engine has yet to finish.
struct Sought {
  std::optional<policy::NameSet> names;     // that use one of these
  std::int64_t before_version = INT64_MAX;  // that were decided under an older policy
};

class Roster {
 public:
  struct Entry {
    std::string account;
    std::string database;
    CancelKey key;
    wire::Executor executor;
    std::function<bool(const Sought&)> is_running;  // called on the session's own thread
  };

  void add(Entry entry);
  void remove(CancelKey key);
  bool has(CancelKey key) const;
  bool has_process(std::int32_t process) const;

  Backends of_accounts(const policy::NameSet& accounts) const;
  // Blocks while each session's thread answers. A session that decides on a statement after it has answered
  // sees every change that was published before this call.
  Backends running(const std::string& database, Sought sought) const;

 private:
  mutable std::mutex mutex_;
  std::map<CancelKey, Entry> entries_;
};

}  // namespace trias::proxy
