#include "storage/extension/module/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "storage/extension/module/keyring.hpp"

extern "C" {
#include <access/detoast.h>
#include <commands/vacuum.h>
#include <common/hashfn.h>
#include <tcop/utility.h>
}

namespace trias::extension {
namespace {

constexpr int rows_for_each_unit_of_target = 300;  // as for the built-in types
constexpr Size widest_compared = 1024;             // wider values count as distinct

ProcessUtility_hook_type hook_after_statistics = nullptr;
bool gathering = false;

void run_watching_statistics(PlannedStmt* statement, const char* text, bool read_only,
                             ProcessUtilityContext context, ParamListInfo parameters,
                             QueryEnvironment* environment, DestReceiver* destination,
                             QueryCompletion* completion) {
  const bool was_gathering = gathering;
  gathering = gathering || IsA(statement->utilityStmt, VacuumStmt);
  PG_TRY();
  {
    const auto run = hook_after_statistics != nullptr ? hook_after_statistics : standard_ProcessUtility;
    run(statement, text, read_only, context, parameters, environment, destination, completion);
  }
  PG_FINALLY();
  {
    gathering = was_gathering;
  }
  PG_END_TRY();
}

// Equal for equal plaintexts. A value that can't be opened counts as distinct, and is no reason to fail.
uint64 fingerprint(Datum value, int row) {
  if (toast_raw_datum_size(value) > widest_compared) return row;
  std::array<char, widest_compared> plaintext;
  const std::optional<std::size_t> size = try_open_bytes(bytes_of(value), plaintext);
  if (!size) return row;
  return hash_bytes_extended(reinterpret_cast<unsigned char*>(plaintext.data()), static_cast<int>(*size), 0);
}

// Haas and Stokes's estimator. As in pg_statistic, a negative result is a fraction of the table's rows.
double estimate_distinct(std::span<uint64> sample, double values, double rows) {
  std::sort(sample.begin(), sample.end());
  double distinct = 0;
  double seen_once = 0;
  for (auto run = sample.begin(); run != sample.end();) {
    const auto end = std::upper_bound(run, sample.end(), *run);
    distinct += 1;
    if (end - run == 1) seen_once += 1;
    run = end;
  }
  const auto size = static_cast<double>(sample.size());
  const double estimate = std::min(values, size * distinct / (size - seen_once + seen_once * size / values));
  return estimate > 0.1 * rows ? -estimate / rows : std::round(estimate);
}

void compute_statistics(VacAttrStats* stats, AnalyzeAttrFetchFunc fetch, int sampled, double rows) {
  auto* fingerprints = static_cast<uint64*>(palloc(sampled * sizeof(uint64)));
  std::size_t present = 0;
  double width = 0;
  for (int row = 0; row < sampled; ++row) {
    vacuum_delay_point();
    bool null = false;
    const Datum value = fetch(stats, row, &null);
    if (null) continue;
    width += VARSIZE_ANY(DatumGetPointer(value));
    fingerprints[present++] = fingerprint(value, row);
  }
  const double share = static_cast<double>(present) / sampled;
  stats->stats_valid = true;
  stats->stanullfrac = static_cast<float4>(1 - share);
  if (present == 0) return;
  stats->stawidth = static_cast<int32>(width / static_cast<double>(present));
  stats->stadistinct = static_cast<float4>(estimate_distinct({fingerprints, present}, rows * share, rows));
}

}  // namespace

bool gathering_statistics() { return gathering; }

void install_statistics_hook() {
  hook_after_statistics = ProcessUtility_hook;
  ProcessUtility_hook = run_watching_statistics;
}

SQL_FUNCTION(trias_analyze) {
  auto* stats = reinterpret_cast<VacAttrStats*>(PG_GETARG_POINTER(0));
  if (stats->attr->attstattarget < 0) stats->attr->attstattarget = default_statistics_target;
  stats->minrows = rows_for_each_unit_of_target * stats->attr->attstattarget;
  stats->compute_stats = compute_statistics;
  PG_RETURN_BOOL(true);
}

}  // namespace trias::extension
