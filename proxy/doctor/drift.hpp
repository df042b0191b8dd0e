// How a database differs from what Trias installed in it. Calls block; the caller keeps the policy still.
#pragma once

#include "proxy/doctor/finding.hpp"
#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

inline constexpr std::string_view repair_advice = "trias doctor --repair, as a security administrator";

std::vector<Finding> find_drift(Jurisdiction& jurisdiction, const std::string& database);
void repair_drift(Jurisdiction& jurisdiction, const std::string& database);

}  // namespace trias::proxy
