#pragma once

#include "policy/rewrite/rewrite.hpp"

namespace trias::policy {

// Refuses a write that would set off a foreign key's action through a column that is hidden from the viewer.
void check_links(const Use& target, const Viewer& viewer);

}  // namespace trias::policy
