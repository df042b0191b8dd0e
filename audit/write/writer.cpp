#include "audit/write/writer.hpp"

#include <spdlog/spdlog.h>

#include <utility>

namespace trias::audit {
namespace {

using namespace std::chrono_literals;

constexpr auto tick = 40ms;
constexpr auto checkpoint_interval = 1s - 2 * tick;
constexpr auto head_interval = 10ms;  // a signature for every commit would cost more than it is worth
constexpr std::size_t max_waiting = 4096;
constexpr Time day = std::chrono::microseconds(24h).count();

// A statement holds the lock very briefly. To sleep for it would give the core away for far longer.
std::unique_lock<std::mutex> lock_eagerly(std::mutex& mutex) {
  for (int attempt = 0; attempt < 500; ++attempt) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
  }
  return std::unique_lock(mutex);
}

Waiting outcome_of(std::uint64_t sequence, const Result& result) {
  Waiting outcome{{Kind::outcome, sequence, result.transaction, 0, std::max<std::int64_t>(result.rows, -1),
                   std::max<std::int64_t>(result.duration.count(), 0)}};
  encode_verdict(result, outcome.verdict);
  return outcome;
}

}  // namespace

template <typename Work>
bool Writer::attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const WriteError& error) {
    report(error);
    return false;
  }
}

void Writer::report(const WriteError& error) {
  if (!std::exchange(is_failing_, true)) spdlog::error("{}", error.what());
}

Writer::Writer(const std::filesystem::path& folder, const crypto::SigningKey& key,
               const LogSettings& settings, const Resumption& start)
    : folder_(folder),
      key_(key),
      settings_(settings),
      appender_(folder, key, settings.clock ? settings.clock : system_time, start) {
  if (attempt([&] { appender_.rotate(); })) publish_head(appender_.checkpoint(Occasion::head), true);
  thread_ = std::thread([this] { run(); });
}

Writer::~Writer() {
  {
    const Lock lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::uint64_t Writer::add_event(const Intent& intent, const Result* result, Room room) {
  if (intent.values.size() > max_values_bytes)
    throw WriteError("the values are too large for an audit record");
  thread_local IntentTerms terms;
  for (const Part part : {actor_part, client_part, act_part}) encode_term(part, intent, terms[part]);
  const Waiting outcome = result != nullptr ? outcome_of(0, *result) : Waiting{};
  Lock lock = lock_eagerly(mutex_);
  try {
    if (result == nullptr && room == Room::common && !is_failing_) return write_unlocked(lock, terms, intent);
    const std::uint64_t sequence =
        appender_.write_event(terms, intent, result != nullptr ? &outcome : nullptr, room);
    if (room == Room::common && std::exchange(is_failing_, false))
      spdlog::info("the audit log is being written again");
    return sequence;
  } catch (const WriteError& error) {
    report(error);
    throw;
  }
}

// A thread often loses its core in a system call, and with the lock it would stop every other one.
std::uint64_t Writer::write_unlocked(Lock& lock, const IntentTerms& terms, const Intent& intent) {
  thread_local Unwritten unwritten;
  const std::uint64_t sequence = appender_.stage_event(terms, intent, unwritten);
  lock.unlock();
  try {
    unwritten.file->write(unwritten.offset, unwritten.bytes);
  } catch (const WriteError&) {
    unwritten.file.reset();
    lock.lock();
    // Later entries may rest on it, so it stays in the chain.
    appender_.waiting.push_back(
        outcome_of(sequence, {.outcome = Outcome::error, .sqlstate = "58030", .transaction = Fate::none}));
    throw;
  }
  lock = lock_eagerly(mutex_);
  appender_.confirm(unwritten);
  unwritten.file.reset();
  return sequence;
}

// A success rides with the next write, so that a statement costs one system call.
void Writer::add_outcome(std::uint64_t sequence, const Result& result) {
  add_waiting(outcome_of(sequence, result), result.outcome != Outcome::ok);
}

void Writer::add_fate(std::uint64_t sequence, Fate fate) {
  add_waiting({{Kind::fate, sequence, fate}}, false);
}

// While writes fail no event begins, so only those that are open already can pile up here.
void Writer::add_waiting(Waiting waiting, bool is_urgent) {
  const Lock lock = lock_eagerly(mutex_);
  appender_.waiting.push_back(std::move(waiting));
  if (is_failing_ || !appender_.file()) return;
  if (is_urgent || appender_.waiting.size() >= max_waiting) attempt([&] { appender_.flush(); });
}

void Writer::when_synced(std::function<void(bool)> done) {
  {
    const Lock lock(mutex_);
    waiters_.push_back(std::move(done));
  }
  wake_.notify_one();
}

Checkpoint Writer::end() {
  const Lock lock(mutex_);
  attempt([&] { appender_.flush(); });
  return appender_.checkpoint(Occasion::head);
}

// Finds out afresh, since a server that is called unhealthy gets no statements that would show its recovery.
bool Writer::can_write() {
  const Lock lock(mutex_);
  if (!appender_.file()) attempt([&] { appender_.rotate(); });
  return appender_.look_after_reserve();
}

void Writer::rotate() {
  const Lock lock(mutex_);
  appender_.rotate();
}

void Writer::set_first_kept(const FirstKept& first_kept) {
  const Lock lock(mutex_);
  const FirstKept before = std::exchange(appender_.first_kept, first_kept);
  try {
    appender_.write_checkpoint(Occasion::interim);
  } catch (const WriteError&) {
    appender_.first_kept = before;
    throw;
  }
}

void Writer::run() {
  Lock lock(mutex_);
  auto next_tick = Clock::now() + tick;
  for (bool is_last = false; !is_last;) {
    wake_.wait_until(lock, next_tick, [&] { return is_stopping_ || !waiters_.empty(); });
    is_last = is_stopping_;
    const auto now = Clock::now();
    const bool is_tick = now >= next_tick;
    if (is_tick) next_tick = now + tick;
    auto waiters = std::exchange(waiters_, {});
    const bool is_synced = sync(lock, is_tick);
    lock.unlock();
    for (const auto& done : waiters) done(is_synced);
    waiters.clear();
    lock.lock();
    if (is_last || !is_tick) continue;
    appender_.look_after_reserve();
    if (is_rotation_due() && !attempt([&] { appender_.rotate(); })) rotation_retry_time_ = now + 1s;
  }
}

bool Writer::sync(Lock& lock, bool is_tick) {
  const bool is_last = is_stopping_;
  if (!attempt([&] { appender_.catch_up(); })) return false;
  const bool was_whole = attempt([&] { appender_.check_file(); });
  if (!was_whole) appender_.abandon();
  const bool is_written = attempt([&] {
    appender_.flush();
    if (is_last) return appender_.write_checkpoint(Occasion::closing);
    if (!appender_.has_unsigned_entries() || Clock::now() < checkpoint_time_ + checkpoint_interval) return;
    appender_.write_checkpoint(Occasion::interim);
    checkpoint_time_ = Clock::now();
  });
  const std::shared_ptr<File> file = appender_.file();
  if (!file) return false;
  const Checkpoint head =
      appender_.checkpoint(is_last && is_written ? Occasion::closed_head : Occasion::head);
  lock.unlock();
  try {
    if (!synced_.is_at(head.at)) file->sync();
  } catch (const WriteError& error) {
    lock.lock();
    report(error);
    // The kernel may have dropped the pages, and a second sync would not say so.
    if (file == appender_.file()) appender_.abandon();
    return false;
  }
  synced_ = head.at;
  publish_head(head, is_tick || is_last);
  lock.lock();
  return was_whole && is_written;
}

// Only ever of what is synced, so that a power cut can't leave the head ahead of the log.
void Writer::publish_head(Checkpoint head, bool is_tick) {
  const auto now = Clock::now();
  if (in_head_.is_at(head.at) || (!is_tick && now < head_time_ + head_interval)) return;
  const bool is_sync_due = head.occasion == Occasion::closed_head || (is_tick && now >= head_sync_time_ + 1s);
  try {
    head.sign(key_);
    write_head(folder_, head, is_sync_due);
    in_head_ = head.at;
    head_time_ = now;
    if (is_sync_due) head_sync_time_ = now;
    is_head_failing_ = false;
  } catch (const WriteError& error) {
    if (!std::exchange(is_head_failing_, true)) spdlog::error("{}", error.what());
  }
}

// Retention removes whole segments, so under a limit in days a quiet log needs a new one daily.
bool Writer::is_rotation_due() const {
  if (!appender_.file() || Clock::now() < rotation_retry_time_) return false;
  return appender_.position().offset >= settings_.segment_bytes ||
         (settings_.keep_days > 0 && appender_.age() >= day);
}

}  // namespace trias::audit
