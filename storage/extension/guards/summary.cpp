#include "storage/extension/guards/summary.hpp"

#include <algorithm>

extern "C" {
#include <access/htup_details.h>
#include <access/table.h>
#include <catalog/pg_statistic.h>
#include <catalog/pg_type.h>
#include <commands/vacuum.h>
#include <utils/array.h>
#include <utils/attoptcache.h>
#include <utils/datum.h>
#include <utils/syscache.h>
}

namespace trias::extension {
namespace {

constexpr int most_buckets = 50;

Datum fetch(VacAttrStats* stats, int row, bool* null) {
  *null = stats->exprnulls[row];
  return stats->exprvals[row];
}

// Has the column's type do what it does for ANALYZE.
VacAttrStats* analyze(FormData_pg_attribute column, const Sample& sample) {
  auto* stats = static_cast<VacAttrStats*>(palloc0(sizeof(VacAttrStats)));
  column.attstattarget = most_buckets;
  stats->attr = static_cast<Form_pg_attribute>(memcpy(palloc(sizeof column), &column, sizeof column));
  stats->attrtypid = column.atttypid;
  stats->attrtypmod = column.atttypmod;
  stats->attrcollid = column.attcollation;
  stats->attrtype = reinterpret_cast<Form_pg_type>(
      GETSTRUCT(SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(column.atttypid))));
  stats->anl_context = CurrentMemoryContext;
  stats->exprvals = sample.values;
  stats->exprnulls = sample.nulls;
  std::ranges::fill(stats->statypid, column.atttypid);
  std::ranges::fill(stats->statyplen, column.attlen);
  std::ranges::fill(stats->statypbyval, column.attbyval);
  std::ranges::fill(stats->statypalign, column.attalign);
  const Oid own_way = stats->attrtype->typanalyze;
  const bool can = own_way == InvalidOid ? std_typanalyze(stats)
                                         : DatumGetBool(OidFunctionCall1(own_way, PointerGetDatum(stats)));
  if (can) stats->compute_stats(stats, fetch, sample.size, sample.size / sample.share);
  return stats;
}

Sample without_runs(const FormData_pg_attribute& column, Sample sample) {
  int kept = 0;
  for (int row = 0; row < sample.size; ++row) {
    if (sample.nulls[row] || (kept > 0 && datumIsEqual(sample.values[kept - 1], sample.values[row],
                                                       column.attbyval, column.attlen)))
      continue;
    sample.nulls[kept] = false;
    sample.values[kept++] = sample.values[row];
  }
  sample.size = kept;
  return sample;
}

double distinct_values(const VacAttrStats& stats, const Sample& sample) {
  return stats.stadistinct >= 0 ? stats.stadistinct : -stats.stadistinct * sample.size / sample.share;
}

// Whole pages are sampled, so a value that fills a run of rows, as an order's number does among its lines,
// would pass for one of a few common ones.
VacAttrStats* allow_for_runs(const FormData_pg_attribute& column, const Sample& sample, VacAttrStats* whole) {
  const Sample runs = without_runs(column, sample);
  if (runs.size < 8 || runs.size > sample.size * 0.9) return whole;
  VacAttrStats* stats = analyze(column, runs);
  const double distinct = distinct_values(*stats, runs);
  if (!stats->stats_valid || distinct < 2 * distinct_values(*whole, sample)) return whole;
  stats->stanullfrac = whole->stanullfrac;
  stats->stadistinct = static_cast<float4>(-distinct * sample.share / sample.size);
  return stats;
}

HeapTuple statistics_row(const VacAttrStats& stats) {
  std::array<Datum, Natts_pg_statistic> fields{};
  std::array<bool, Natts_pg_statistic> nulls{};
  fields[Anum_pg_statistic_stanullfrac - 1] = Float4GetDatum(stats.stanullfrac);
  fields[Anum_pg_statistic_stawidth - 1] = Int32GetDatum(stats.stawidth);
  fields[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum(stats.stadistinct);
  for (int slot = 0; slot < STATISTIC_NUM_SLOTS; ++slot) {
    fields[Anum_pg_statistic_stakind1 - 1 + slot] = Int16GetDatum(stats.stakind[slot]);
    fields[Anum_pg_statistic_staop1 - 1 + slot] = ObjectIdGetDatum(stats.staop[slot]);
    fields[Anum_pg_statistic_stacoll1 - 1 + slot] = ObjectIdGetDatum(stats.stacoll[slot]);
    auto* numbers = static_cast<Datum*>(palloc(stats.numnumbers[slot] * sizeof(Datum)));
    std::transform(stats.stanumbers[slot], stats.stanumbers[slot] + stats.numnumbers[slot], numbers,
                   Float4GetDatum);
    fields[Anum_pg_statistic_stanumbers1 - 1 + slot] = PointerGetDatum(
        construct_array(numbers, stats.numnumbers[slot], FLOAT4OID, sizeof(float4), true, TYPALIGN_INT));
    fields[Anum_pg_statistic_stavalues1 - 1 + slot] = PointerGetDatum(
        construct_array(stats.stavalues[slot], stats.numvalues[slot], stats.statypid[slot],
                        stats.statyplen[slot], stats.statypbyval[slot], stats.statypalign[slot]));
    nulls[Anum_pg_statistic_stanumbers1 - 1 + slot] = stats.numnumbers[slot] == 0;
    nulls[Anum_pg_statistic_stavalues1 - 1 + slot] = stats.numvalues[slot] == 0;
  }
  Relation catalog = table_open(StatisticRelationId, AccessShareLock);
  HeapTuple row = heap_form_tuple(RelationGetDescr(catalog), fields.data(), nulls.data());
  table_close(catalog, AccessShareLock);
  return row;
}

}  // namespace

HeapTuple summarize(Relation table, AttrNumber column, Sample sample) {
  if (sample.size == 0) return nullptr;
  const FormData_pg_attribute about = *TupleDescAttr(RelationGetDescr(table), column - 1);
  VacAttrStats* stats = analyze(about, sample);
  if (!stats->stats_valid) return nullptr;
  if (sample.share < 1) stats = allow_for_runs(about, sample, stats);
  const AttributeOpts* options = get_attribute_options(RelationGetRelid(table), column);
  if (options != nullptr && options->n_distinct != 0)
    stats->stadistinct = static_cast<float4>(options->n_distinct);
  return statistics_row(*stats);
}

}  // namespace trias::extension
