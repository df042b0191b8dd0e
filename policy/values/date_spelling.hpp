// Reads the spellings of dates and timestamps that have one sure meaning.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "policy/values/time_zones.hpp"
#include "policy/values/values.hpp"

namespace trias::policy::values {

inline constexpr std::int64_t micros_per_second = 1'000'000;
inline constexpr std::int64_t seconds_per_day = 86'400;

struct SpelledTime {
  int infinity = 0;  // 1 or -1 for the two infinities
  absl::CivilDay day;
  int seconds = 0;          // since midnight; up to a whole day
  std::int64_t micros = 0;  // up to a whole second
  // At most one of these.
  std::optional<int> seconds_east;
  std::optional<Zone> zone;
};

// `oid` only names the type in errors.
SpelledTime read_spelled_time(std::string_view text, std::uint32_t oid, const ValueStyle& style);

}  // namespace trias::policy::values
