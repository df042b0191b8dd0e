// What the private engine would otherwise tell of hidden rows. It loads this library at start.
#pragma once

#include "storage/extension/module/plans.hpp"

namespace trias::extension {

// These set hooks.
void guard_estimates();
void guard_counters();

// These amend a finished plan.
void guard_hash_joins(PlannedStmt* planned);
void guard_lock_lists(PlannedStmt* planned);

}  // namespace trias::extension
