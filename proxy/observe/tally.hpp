// What the process has done since it started. Any thread may count, and threads don't share a cache line.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "audit/record.hpp"

namespace trias::proxy {

// The upper bounds of the histogram of statements' durations, in microseconds.
inline constexpr std::array<std::int64_t, 16> latency_bounds{
    100,    250,     500,     1'000,   2'500,     5'000,     10'000,     25'000,
    50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 10'000'000, 60'000'000};

template <typename Number>
struct Counts {
  using ByOutcome = std::array<Number, 4>;

  ByOutcome statements{};
  ByOutcome logins{};
  ByOutcome admin_calls{};
  std::array<Number, latency_bounds.size() + 1> latencies{};
  Number microseconds{};
  Number sessions{};
  Number busy_sessions{};
};

void count_statement(audit::Outcome outcome, std::chrono::microseconds duration);
void count_login(audit::Outcome outcome);
void count_admin_call(audit::Outcome outcome);
void count_sessions(int change);
void count_busy_sessions(int change);

Counts<std::int64_t> tally();

}  // namespace trias::proxy
