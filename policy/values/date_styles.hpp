// Writes finite dates and timestamps in each DateStyle.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policy/values/time_zones.hpp"

namespace trias::policy::values {

void append_date(std::string& out, absl::CivilDay day, std::string_view date_style);
void append_timestamp(std::string& out, absl::CivilSecond time, int micros,
                      const std::optional<Zone::Offset>& offset, std::string_view date_style);

}  // namespace trias::policy::values
