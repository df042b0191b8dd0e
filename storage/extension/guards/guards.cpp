#include "storage/extension/guards/guards.hpp"

extern "C" {
#include <optimizer/planner.h>
}

namespace trias::extension {
namespace {

PlannedStmt* plan_guarded(Query* query, const char* text, int options, ParamListInfo parameters) {
  PlannedStmt* planned = standard_planner(query, text, options, parameters);
  guard_hash_joins(planned);
  guard_lock_lists(planned);
  return planned;
}

}  // namespace
}  // namespace trias::extension

extern "C" {
PG_MODULE_MAGIC;

// It is the first library to be loaded, so there are no hooks to pass on to.
PGDLLEXPORT void _PG_init() {
  trias::extension::guard_estimates();
  trias::extension::guard_counters();
  planner_hook = trias::extension::plan_guarded;
}
}
