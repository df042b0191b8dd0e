#pragma once

#include <string>
#include <vector>

#include "policy/model/policy.hpp"

namespace trias::policy {

// What replacing one policy by another changes, a sentence each. Empty if they mean the same.
std::vector<std::string> describe_changes(const Policy& before, const Policy& after);

}  // namespace trias::policy
