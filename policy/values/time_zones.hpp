// Time zones, named as PostgreSQL names them.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trias::policy::values {

// Instants and wall-clock times are both seconds since 2000-01-01 00:00:00.
inline constexpr absl::CivilSecond epoch(2000, 1, 1);

class Zone {
 public:
  // A zone of the system's database, spelled as its file is.
  static std::optional<Zone> named(std::string_view name);
  // That, or a POSIX specification. Throws 0A000 for any other. Valid until this thread's next call.
  static const Zone& of_session(const std::string& setting);

  struct Offset {
    int seconds_east = 0;
    std::string_view abbreviation;
  };
  Offset at(std::int64_t instant) const;
  // A time that was skipped takes the offset from before the change, and a repeated one that from after.
  std::int64_t instant_of(std::int64_t wall_clock) const;

 private:
  static std::optional<Zone> from_posix(const std::string& specification);
  std::int64_t shift(std::int64_t seconds) const;

  std::optional<absl::TimeZone> rules_;
  bool is_periodic_ = false;
  // Without rules:
  int seconds_east_ = 0;
  std::string abbreviation_;
};

}  // namespace trias::policy::values
