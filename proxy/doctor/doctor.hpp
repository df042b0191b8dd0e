// Looks for ways around the proxy, and for drift in what Trias installed. Calls block.
#pragma once

#include "proxy/doctor/finding.hpp"
#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

// Problems first. Changes nothing.
std::vector<Finding> examine(Jurisdiction& jurisdiction);
// Puts back what has drifted, as far as Trias can.
void repair(Jurisdiction& jurisdiction);

std::optional<Finding> examine_link(const EngineAddress& engine);

}  // namespace trias::proxy
