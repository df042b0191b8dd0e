#include "storage/extension/image.hpp"
#include "storage/extension/module/analysis.hpp"
#include "storage/extension/module/ddl.hpp"
#include "storage/extension/module/planner.hpp"
#include "storage/extension/module/postgres.hpp"
#include "storage/extension/module/sql_calls.hpp"
#include "storage/extension/module/statistics.hpp"

static_assert(PG_VERSION_NUM / 10000 == trias::extension::postgres_major_version);

extern "C" {
PG_MODULE_MAGIC;

// Admitting a session loads the library, so the hooks are in place wherever plaintext can be had.
PGDLLEXPORT void _PG_init() {
  trias::extension::install_analysis_hooks();
  trias::extension::install_call_hooks();
  trias::extension::install_ddl_hook();
  trias::extension::install_planner_hooks();
  trias::extension::install_statistics_hook();
}
}
