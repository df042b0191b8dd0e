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

// What a session is told when the engine can't be.
enum class Interruption : std::uint8_t { cancel, end };

class Roster {
 public:
  struct Entry {
    std::string account;
    std::string database;
    CancelKey key;      // the client's
    CancelKey backend;  // of its connection to the engine; zero while it has none
    wire::Executor executor;
    // Both are called on the session's own thread.
    std::function<bool(const Sought&)> is_running;
    std::function<void(Interruption)> interrupt;
    int cancels = 0;  // on their way to the engine
    bool is_dismissed = false;
  };

  void add(Entry entry);
  void remove(CancelKey key);
  // Fails for a session that has been dismissed, or whose connection a cancel request is about to reach.
  bool move(CancelKey key, CancelKey backend);
  // Gives the backend to cancel, if there is one. The session then stays there until end_cancel().
  std::optional<CancelKey> begin_cancel(CancelKey key);
  void end_cancel(CancelKey key);
  bool has_process(std::int32_t process) const;

  // For the caller to end. Their sessions stay on them, and those that have none are ended here.
  // With no database, in all of them.
  Backends of_accounts(const policy::NameSet& accounts, std::string_view database = {});
  // Ends the sessions whose connections are of an earlier turn. Their engine is no longer governed.
  void fail_over(Turn turn);
  // Blocks while each session's thread answers. A session that decides on a statement after it has answered
  // sees every change that was published before this call.
  Backends running(const std::string& database, Sought sought) const;

 private:
  void end_if_stale(Entry& entry);
  void interrupt(const Entry& entry, Interruption interruption);

  mutable std::mutex mutex_;
  std::map<CancelKey, Entry> entries_;
  Turn turn_ = 0;
};

}  // namespace trias::proxy
