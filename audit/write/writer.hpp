// Lets many threads add to the log, and has a thread of its own that syncs, signs and rotates it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "audit/write/appender.hpp"

namespace trias::audit {

class Writer {
 public:
  Writer(const std::filesystem::path& folder, const crypto::SigningKey& key, const LogSettings& settings,
         const Resumption& start);
  ~Writer();

  std::uint64_t add_event(const Intent& intent, const Result* result, Room room);
  void add_outcome(std::uint64_t sequence, const Result& result);
  void add_fate(std::uint64_t sequence, Fate fate);
  void when_synced(std::function<void(bool)> done);

  // How far the files reach, with all that could be written. It is not signed.
  Checkpoint end();
  bool can_write();
  // These two throw WriteError.
  void rotate();
  void set_first_kept(const FirstKept& first_kept);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  std::uint64_t write_unlocked(Lock& lock, const IntentTerms& terms, const Intent& intent);
  void add_waiting(Waiting waiting, bool is_urgent);
  template <typename Work>
  bool attempt(const Work& work);
  void report(const WriteError& error);

  void run();
  bool sync(Lock& lock, bool is_tick);
  void publish_head(Checkpoint head, bool is_tick);
  bool is_rotation_due() const;

  const std::filesystem::path folder_;
  const crypto::SigningKey& key_;
  const LogSettings& settings_;

  std::mutex mutex_;
  std::condition_variable wake_;
  Appender appender_;
  std::vector<std::function<void(bool)>> waiters_;
  bool is_failing_ = false;
  bool is_stopping_ = false;

  // The thread's own.
  Position synced_;
  Position in_head_;
  Clock::time_point checkpoint_time_;
  Clock::time_point head_time_;
  Clock::time_point head_sync_time_;
  Clock::time_point rotation_retry_time_;
  bool is_head_failing_ = false;
  std::thread thread_;
};

}  // namespace trias::audit
