// date, timestamp and timestamptz.
#include <fmt/core.h>

#include <array>

#include "policy/values/date_spelling.hpp"
#include "policy/values/date_styles.hpp"
#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy::values {
namespace {

using type_oid::date;
using type_oid::timestamptz;

constexpr absl::CivilSecond earliest(-4713, 11, 24);
constexpr absl::CivilSecond end_of_timestamps(294277, 1, 1);
constexpr absl::CivilSecond end_of_dates(5874898, 1, 1);

// A value of any of the three types, with room to fall outside their ranges.
struct Moment {
  int infinity = 0;
  std::int64_t seconds = 0;  // since the epoch; an instant for timestamptz, else on the wall clock
  int micros = 0;

  bool operator==(const Moment&) const = default;
  Moment at(std::int64_t other_seconds) const { return {0, other_seconds, micros}; }
};

std::int64_t floor_to(std::int64_t value, std::int64_t unit) { return value - (value % unit + unit) % unit; }

Moment from_micros(std::int64_t micros) {
  if (micros == INT64_MAX || micros == INT64_MIN) return {micros > 0 ? 1 : -1};
  const auto rest = static_cast<int>((micros % micros_per_second + micros_per_second) % micros_per_second);
  return {0, micros / micros_per_second - (micros < 0 && rest != 0 ? 1 : 0), rest};
}

Moment decode(std::string_view plaintext, std::uint32_t oid) {
  if (oid != date) return from_micros(from_plaintext<std::int64_t>(plaintext, oid));
  const auto days = from_plaintext<std::int32_t>(plaintext, oid);
  if (days == INT32_MAX || days == INT32_MIN) return {days > 0 ? 1 : -1};
  return {0, days * seconds_per_day};
}

bool is_in_range(const Moment& moment, std::uint32_t oid) {
  return moment.seconds >= earliest - epoch &&
         moment.seconds < (oid == date ? end_of_dates : end_of_timestamps) - epoch;
}

// PostgreSQL keeps a timestamp that is rounded up to the end of the range, and the date of its earliest
// instant in a zone to the west, which can be a week behind.
bool can_be_stored(const Moment& moment, std::uint32_t oid) {
  if (oid == date && moment.seconds < 0) return is_in_range({0, moment.seconds + 7 * seconds_per_day}, oid);
  return is_in_range(moment, oid) || moment == Moment{0, end_of_timestamps - epoch};
}

void require_range(const Moment& moment, std::uint32_t oid) {
  if (!is_in_range(moment, oid))
    throw Refusal("22008", oid == date ? "date out of range" : "timestamp out of range");
}

// Cuts a date to its day, and rounds a timestamp to its precision, half away from the epoch.
std::string encode(const Moment& moment, ValueType type) {
  if (type.oid == date) {
    if (moment.infinity != 0) return binary(moment.infinity > 0 ? INT32_MAX : INT32_MIN);
    return binary<std::int32_t>(floor_to(moment.seconds, seconds_per_day) / seconds_per_day);
  }
  if (moment.infinity != 0) return binary(moment.infinity > 0 ? INT64_MAX : INT64_MIN);
  const std::int64_t micros = moment.seconds * micros_per_second + moment.micros;
  static constexpr std::array<std::int64_t, 6> units = {1'000'000, 100'000, 10'000, 1000, 100, 10};
  if (type.typmod < 0 || type.typmod >= std::ssize(units)) return binary(micros);
  const std::int64_t unit = units[type.typmod];
  return binary((micros + (micros < 0 ? -unit : unit) / 2) / unit * unit);
}

Moment read_text(std::string_view text, std::uint32_t oid, const ValueStyle& style) {
  const SpelledTime spelled = read_spelled_time(text, oid, style);
  if (spelled.infinity != 0) return {spelled.infinity};
  std::int64_t seconds = absl::CivilSecond(spelled.day) - epoch;
  if (oid == date) return {0, seconds};
  seconds += spelled.seconds;
  if (oid == timestamptz && spelled.seconds_east) {
    seconds -= *spelled.seconds_east;
  } else if (oid == timestamptz) {
    seconds = (spelled.zone ? *spelled.zone : Zone::of_session(style.time_zone)).instant_of(seconds);
  }
  // A fraction that rounds up to a second doesn't move the time past a change of the clocks.
  const Moment fraction = from_micros(spelled.micros);
  return fraction.at(seconds + fraction.seconds);
}

std::string read_time(std::string_view value, Format format, std::uint32_t oid, const ValueStyle& style) {
  const std::size_t size = oid == date ? 4 : 8;
  if (format == Format::binary && value.size() > size) require_range(decode(value.substr(0, size), oid), oid);
  if (format == Format::binary) require_size(value, size);
  const Moment moment = format == Format::binary ? decode(value, oid) : read_text(value, oid, style);
  require_range(moment, oid);
  return encode(moment, {oid});
}

// Between an instant and the session's wall clock, if only one of the types is timestamptz.
Moment convert(const Moment& moment, std::uint32_t from, std::uint32_t to, const ValueStyle& style) {
  if (moment.infinity != 0 || (from == timestamptz) == (to == timestamptz)) return moment;
  const Zone& zone = Zone::of_session(style.time_zone);
  return moment.at(to == timestamptz ? zone.instant_of(moment.seconds)
                                     : moment.seconds + zone.at(moment.seconds).seconds_east);
}

std::string assign_time(Typed&& value, ValueType target, const ValueStyle& style) {
  const Moment given = decode(value.bytes, value.oid);
  if (value.oid == date) require_range(given, target.oid);
  const Moment moment = convert(given, value.oid, target.oid, style);
  if (target.oid != date) require_range(moment, target.oid);
  return encode(moment, target);
}

std::optional<std::string> encode_exactly(const Moment& moment, ValueType column) {
  if (!can_be_stored(moment, column.oid)) return std::nullopt;
  std::string plaintext = encode(moment, column);
  if (decode(plaintext, column.oid) != moment) return std::nullopt;
  return plaintext;
}

// PostgreSQL turns the column into instants. Just after clocks go forward, a time that they skipped becomes
// the same instant as a real one.
std::optional<std::string> match_instant(const Moment& instant, ValueType column, const Zone& zone) {
  std::optional<std::string> found;
  for (const std::int64_t earlier : {std::int64_t{0}, seconds_per_day}) {
    const std::int64_t wall_clock = instant.seconds + zone.at(instant.seconds - earlier).seconds_east;
    if (zone.instant_of(wall_clock) != instant.seconds) continue;
    std::optional<std::string> plaintext = encode_exactly(instant.at(wall_clock), column);
    if (found && plaintext && found != plaintext) {
      throw unsupported(
          "two values of this encrypted column equal that instant, since clocks had just changed",
          fmt::format("Send the value as {}.", type_name(column.oid)));
    }
    if (plaintext) found = std::move(plaintext);
  }
  return found;
}

std::optional<std::string> match_time(Typed&& value, ValueType column, const ValueStyle& style) {
  const Moment moment = decode(value.bytes, value.oid);
  if (moment.infinity == 0 && value.oid == timestamptz && column.oid != timestamptz) {
    return match_instant(moment, column, Zone::of_session(style.time_zone));
  }
  if (!is_in_range(moment, column.oid)) return std::nullopt;
  return encode_exactly(convert(moment, value.oid, column.oid, style), column);
}

void append_time(std::string& out, std::string_view plaintext, ValueType type, Format format,
                 const ValueStyle& style) {
  const Moment moment = decode(plaintext, type.oid);
  if (!can_be_stored(moment, type.oid)) throw damaged(type.oid);
  if (format == Format::binary) {
    out += plaintext;
  } else if (moment.infinity != 0) {
    out += moment.infinity > 0 ? "infinity" : "-infinity";
  } else if (type.oid == date) {
    append_date(out, absl::CivilDay(epoch) + moment.seconds / seconds_per_day, style.date_style);
  } else {
    std::optional<Zone::Offset> offset;
    if (type.oid == timestamptz) offset = Zone::of_session(style.time_zone).at(moment.seconds);
    const absl::CivilSecond time = epoch + (moment.seconds + (offset ? offset->seconds_east : 0));
    append_timestamp(out, time, moment.micros, offset, style.date_style);
  }
}

}  // namespace

const Family datetimes = {read_time, assign_time, match_time, append_time};

// The mask's SQL goes through timestamp, whose range is narrower than a date's.
std::string start_of_year(std::string_view plaintext, std::uint32_t oid) {
  const Moment moment = decode(plaintext, oid);
  if (moment.infinity != 0) return std::string(plaintext);
  const Moment start{0, absl::CivilSecond(absl::CivilYear(epoch + moment.seconds)) - epoch};
  require_range(start, type_oid::timestamp);
  return encode(start, {oid});
}

}  // namespace trias::policy::values
