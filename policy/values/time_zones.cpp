#include "policy/values/time_zones.hpp"

#include <absl/time/internal/cctz/include/cctz/zone_info_source.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <mutex>
#include <set>

#include "policy/values/wire.hpp"

namespace trias::policy::values {
namespace {

namespace cctz = absl::time_internal::cctz;

constexpr std::string_view database = "/usr/share/zoneinfo/";
constexpr std::string_view rule_prefix = "rule:";
// Abseil never frees a zone, and clients can make up any number of rules.
constexpr std::size_t max_rules = 256;
constexpr std::int64_t unix_epoch = absl::CivilSecond(1970, 1, 1) - epoch;
// The calendar repeats after 400 years, weekdays included.
constexpr std::int64_t calendar_cycle = absl::CivilSecond(2400, 1, 1) - epoch;

// Abseil reads a POSIX rule only as the footer of a zone file (RFC 8536). This is the smallest such file:
// UTC until 1970, and the rule from then on.
class RuleFile : public cctz::ZoneInfoSource {
 public:
  explicit RuleFile(std::string_view rule) {
    for (const bool is_wide : {false, true}) {
      bytes_.append("TZif2").append(15, '\0');
      const int transitions = is_wide ? 1 : 0;
      for (const int count : {0, 0, 0, transitions, 1, 1}) append_binary(bytes_, count);
      bytes_.append(transitions * 9 + 6 + 1, '\0');
    }
    bytes_ += fmt::format("\n{}\n", rule);
  }

  std::size_t Read(void* into, std::size_t size) override {
    const std::size_t count = bytes_.copy(static_cast<char*>(into), size);
    bytes_.erase(0, count);
    return count;
  }

  int Skip(std::size_t size) override {
    bytes_.erase(0, size);
    return 0;
  }

 private:
  std::string bytes_;
};

using Source = std::unique_ptr<cctz::ZoneInfoSource>;

Source open_zone(const std::string& name, const std::function<Source(const std::string&)>& open_file) {
  if (!name.starts_with(rule_prefix)) return open_file(name);
  return std::make_unique<RuleFile>(name.substr(rule_prefix.size()));
}

std::optional<absl::TimeZone> load_zone(const std::string& name) {
  absl::TimeZone zone;
  return absl::LoadTimeZone(name, &zone) ? std::optional(zone) : std::nullopt;
}

std::optional<absl::TimeZone> load_rule(const std::string& rule) {
  static std::mutex mutex;
  static std::set<std::string> loaded;
  const std::lock_guard lock(mutex);
  if (loaded.size() == max_rules && !loaded.contains(rule)) return std::nullopt;
  loaded.insert(rule);
  // PostgreSQL's dates for a zone that names none.
  const std::string_view dates = !rule.contains(',') ? ",M3.2.0,M11.1.0" : "";
  return load_zone(fmt::format("{}{}{}", rule_prefix, rule, dates));
}

std::string_view take_abbreviation(std::string_view& rest) {
  const bool is_bracketed = take(rest, '<');
  const std::string_view name = rest.substr(0, rest.find_first_of(is_bracketed ? ">" : "0123456789,+-"));
  rest.remove_prefix(name.size());
  take(rest, '>');
  return name;
}

std::optional<int> take_seconds_west(std::string_view& rest) {
  const bool is_negative = take_sign(rest);
  int seconds = 0;
  for (const int unit : {3600, 60, 1}) {
    if (unit != 3600 && !take(rest, ':')) break;
    const std::string_view digits = take_digits(rest);
    std::uint8_t count = 0;
    if (std::from_chars(digits.begin(), digits.end(), count).ec != std::errc()) return std::nullopt;
    seconds += count * unit;
  }
  return is_negative ? -seconds : seconds;
}

}  // namespace

std::optional<Zone> Zone::named(std::string_view name) {
  // "localtime" is the engine's own zone, which may not be this host's.
  if (name.contains('.') || name == "localtime") return std::nullopt;
  const std::filesystem::path path = fmt::format("{}{}", database, name);
  std::error_code ignored;
  // Abseil would keep another copy for each way to spell the path, such as with doubled slashes.
  if (name.starts_with('/') || name.contains("//") || !std::filesystem::is_regular_file(path, ignored)) {
    return std::nullopt;
  }
  Zone zone;
  zone.rules_ = load_zone(path);
  return zone.rules_ ? std::optional(zone) : std::nullopt;
}

std::optional<Zone> Zone::from_posix(const std::string& specification) {
  Zone zone;
  std::string_view rest = specification;
  zone.abbreviation_ = take_abbreviation(rest);
  const std::optional<int> seconds_west = take_seconds_west(rest);
  if (!seconds_west) return std::nullopt;
  zone.seconds_east_ = -*seconds_west;
  if (rest.empty()) return zone;
  zone.rules_ = load_rule(specification);
  zone.is_periodic_ = true;
  return zone.rules_ ? std::optional(zone) : std::nullopt;
}

const Zone& Zone::of_session(const std::string& setting) {
  thread_local std::string last_setting;
  thread_local std::optional<Zone> last;
  if (last && setting == last_setting) return *last;
  last_setting = setting;
  last = named(setting);
  if (!last) last = from_posix(setting);
  if (last) return *last;
  throw unsupported(fmt::format(R"(time zone "{}" can't be used with an encrypted column)", setting),
                    "SET TimeZone to a name such as 'Europe/Paris' or 'UTC'.");
}

// A rule holds in every year, so each is looked up in the cycle that starts in 2000.
std::int64_t Zone::shift(std::int64_t seconds) const {
  return is_periodic_ ? (seconds % calendar_cycle + calendar_cycle) % calendar_cycle - seconds : 0;
}

Zone::Offset Zone::at(std::int64_t instant) const {
  if (!rules_) return {seconds_east_, abbreviation_};
  const auto found = rules_->At(absl::FromUnixSeconds(instant + shift(instant) - unix_epoch));
  return {found.offset, found.zone_abbr};
}

std::int64_t Zone::instant_of(std::int64_t wall_clock) const {
  if (!rules_) return wall_clock - seconds_east_;
  const auto found = rules_->At(epoch + (wall_clock + shift(wall_clock)));
  return absl::ToUnixSeconds(std::max(found.pre, found.post)) + unix_epoch - shift(wall_clock);
}

}  // namespace trias::policy::values

// The hook through which Abseil opens zone files.
absl::time_internal::cctz_extension::ZoneInfoSourceFactory
    absl::time_internal::cctz_extension::zone_info_source_factory = trias::policy::values::open_zone;
