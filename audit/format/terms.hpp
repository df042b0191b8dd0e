// A record's text falls into four parts that repeat from record to record. A segment defines each such term
// once, and its entries refer to it by number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "audit/record.hpp"

namespace trias::audit {

inline constexpr std::size_t max_statement_bytes = 8 << 10;
inline constexpr std::size_t max_text_bytes = 1 << 10;  // of any other text, and of each name in a list
inline constexpr std::size_t max_list_bytes = 64 << 10;
inline constexpr std::string_view more_names = "...";  // ends a list that was cut

enum Part : std::uint8_t { actor_part, client_part, act_part, verdict_part };
inline constexpr std::size_t part_count = 4;
inline constexpr std::size_t intent_part_count = 3;

// Microseconds since 1970.
using Time = std::int64_t;
Time system_time();
// RFC 3339, in UTC.
std::string format_time(Time time);

// An event as readers see it: its intent, with all that was told of it later.
struct Record {
  std::uint64_t sequence = 0;
  Time time = 0;
  Intent intent;
  std::uint64_t statement_bytes = 0;  // before it was cut
  Result result;
  bool is_finished = false;
};

// These two replace `term`, and cut text to its limit.
void encode_term(Part part, const Intent& intent, std::string& term);
void encode_verdict(const Result& result, std::string& term);
// Sets the part's members, which then point into `term`. What damage has made unreadable is left as it was.
void decode_term(Part part, std::string_view term, Record& record);

// Takes the first name off a list.
inline std::string_view take_name(std::string_view& list) {
  const std::string_view name = list.substr(0, list.find('\0'));
  list.remove_prefix(name.size() < list.size() ? name.size() + 1 : name.size());
  return name;
}

std::string_view name_of(Outcome outcome);
std::string_view name_of(Fate fate);

}  // namespace trias::audit
