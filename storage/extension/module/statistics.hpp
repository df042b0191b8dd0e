// Keeps values out of the planner's statistics.
#pragma once

namespace trias::extension {

// Whether a VACUUM or ANALYZE is running. They would store what an expression in an index or a statistics
// object returns.
bool gathering_statistics();
void install_statistics_hook();

}  // namespace trias::extension
