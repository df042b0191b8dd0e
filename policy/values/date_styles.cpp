#include "policy/values/date_styles.hpp"

#include <fmt/format.h>

#include <cstdlib>

namespace trias::policy::values {
namespace {

constexpr std::size_t max_abbreviation = 10;

void append_padded(std::string& out, std::int64_t number, std::size_t width) {
  const fmt::format_int digits(number);
  if (digits.size() < width) out.append(width - digits.size(), '0');
  out.append(digits.data(), digits.size());
}

void append_pair(std::string& out, int number) {
  out += static_cast<char>('0' + number / 10);
  out += static_cast<char>('0' + number % 10);
}

void append_year(std::string& out, absl::CivilDay day) {
  append_padded(out, day.year() > 0 ? day.year() : 1 - day.year(), 4);
}

void append_era(std::string& out, absl::CivilDay day) {
  if (day.year() <= 0) out += " BC";
}

void append_numeric_date(std::string& out, absl::CivilDay day, std::string_view style) {
  if (style.starts_with("ISO")) {
    append_year(out, day);
    append_pair(out += '-', day.month());
    append_pair(out += '-', day.day());
    return;
  }
  const char separator = style.starts_with("German") ? '.' : style.starts_with("SQL") ? '/' : '-';
  const bool is_day_first = separator == '.' || style.ends_with("DMY");
  append_pair(out, is_day_first ? day.day() : day.month());
  append_pair(out += separator, is_day_first ? day.month() : day.day());
  append_year(out += separator, day);
}

void append_worded_day(std::string& out, absl::CivilDay day, std::string_view style) {
  const absl::TimeZone utc = absl::UTCTimeZone();
  out += absl::FormatTime(style.ends_with("DMY") ? "%a %d %b" : "%a %b %d", absl::FromCivil(day, utc), utc);
}

void append_time(std::string& out, absl::CivilSecond time, int micros) {
  append_pair(out, time.hour());
  append_pair(out += ':', time.minute());
  append_pair(out += ':', time.second());
  if (micros == 0) return;
  append_padded(out += '.', micros, 6);
  while (out.back() == '0') out.pop_back();
}

void append_offset(std::string& out, int seconds_east) {
  const int seconds = std::abs(seconds_east);
  append_padded(out += seconds_east < 0 ? '-' : '+', seconds / 3600, 2);
  if (seconds % 3600 != 0) append_pair(out += ':', seconds / 60 % 60);
  if (seconds % 60 != 0) append_pair(out += ':', seconds % 60);
}

}  // namespace

void append_date(std::string& out, absl::CivilDay day, std::string_view date_style) {
  append_numeric_date(out, day, date_style);
  append_era(out, day);
}

void append_timestamp(std::string& out, absl::CivilSecond time, int micros,
                      const std::optional<Zone::Offset>& offset, std::string_view date_style) {
  const absl::CivilDay day(time);
  const bool is_worded = date_style.starts_with("Postgres");
  (is_worded ? append_worded_day : append_numeric_date)(out, day, date_style);
  append_time(out += ' ', time, micros);
  if (is_worded) append_year(out += ' ', day);
  if (offset && date_style.starts_with("ISO")) {
    append_offset(out, offset->seconds_east);
  } else if (offset) {
    out.append(" ").append(offset->abbreviation.substr(0, max_abbreviation));
  }
  append_era(out, day);
}

}  // namespace trias::policy::values
