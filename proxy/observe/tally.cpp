#include "proxy/observe/tally.hpp"

#include <algorithm>
#include <atomic>

namespace trias::proxy {
namespace {

using Counter = std::atomic<std::int64_t>;
struct alignas(128) Shard : Counts<Counter> {};

// The admin API has a thread for each call, so shards are dealt out rather than owned.
std::array<Shard, 64> shards;

Shard& own_shard() {
  static std::atomic<std::size_t> dealt;
  thread_local Shard& shard = shards[dealt++ % shards.size()];
  return shard;
}

void bump(Counter& counter, std::int64_t amount = 1) { counter.fetch_add(amount, std::memory_order_relaxed); }

template <std::size_t size>
void add_each(std::array<std::int64_t, size>& sums, const std::array<Counter, size>& counters) {
  for (std::size_t index = 0; index < size; ++index) sums[index] += counters[index];
}

}  // namespace

void count_statement(audit::Outcome outcome, std::chrono::microseconds duration) {
  Shard& shard = own_shard();
  bump(shard.statements[static_cast<std::size_t>(outcome)]);
  bump(shard.latencies[std::ranges::lower_bound(latency_bounds, duration.count()) - latency_bounds.begin()]);
  bump(shard.microseconds, duration.count());
}

void count_login(audit::Outcome outcome) { bump(own_shard().logins[static_cast<std::size_t>(outcome)]); }

void count_admin_call(audit::Outcome outcome) {
  bump(own_shard().admin_calls[static_cast<std::size_t>(outcome)]);
}

void count_sessions(int change) { own_shard().sessions += change; }

void count_busy_sessions(int change) { own_shard().busy_sessions += change; }

Counts<std::int64_t> tally() {
  Counts<std::int64_t> sums;
  for (const Shard& shard : shards) {
    add_each(sums.statements, shard.statements);
    add_each(sums.logins, shard.logins);
    add_each(sums.admin_calls, shard.admin_calls);
    add_each(sums.latencies, shard.latencies);
    sums.microseconds += shard.microseconds;
    sums.sessions += shard.sessions;
    sums.busy_sessions += shard.busy_sessions;
  }
  return sums;
}

}  // namespace trias::proxy
