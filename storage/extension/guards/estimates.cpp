// Keeps hidden rows out of the planner's estimates.
//
// A plan shows in EXPLAIN and in the order of rows, and a client can move the point at which it flips. So
// ANALYZE's statistics would give away the values of hidden rows. Each session gets statistics of the rows
// that it may read instead.
#include "storage/extension/guards/guards.hpp"
#include "storage/extension/guards/summary.hpp"
#include "storage/extension/module/plans.hpp"

extern "C" {
#include <access/htup_details.h>
#include <access/xact.h>
#include <catalog/index.h>
#include <catalog/pg_am.h>
#include <catalog/pg_collation.h>
#include <catalog/pg_type.h>
#include <optimizer/plancat.h>
#include <parser/parse_func.h>
#include <utils/hsearch.h>
#include <utils/inval.h>
#include <utils/lsyscache.h>
#include <utils/memutils.h>
#include <utils/selfuncs.h>
#include <utils/snapmgr.h>
#include <utils/syscache.h>
}

namespace trias::extension {
namespace {

struct Place {
  Oid table;
  int32 column;
};

struct Known {
  Place place;
  HeapTuple statistics;
};

HTAB* known = nullptr;
bool sampling = false;
bool has_met_labels = false;

// A superuser's session has every row, and ANALYZE's statistics.
bool hides_rows(Oid table) {
  if (table < FirstNormalObjectId) return false;
  Relation relation = RelationIdGetRelation(table);
  if (relation == nullptr) return false;
  const bool is_labelled = label_test_of(relation) != nullptr;
  RelationClose(relation);
  return is_labelled && !superuser_arg(GetSessionUserId());
}

// As it does while an approved statement runs. No clearance reads the empty label.
bool reads_every_row() {
  const Oid text = TEXTOID;
  List* name = lappend(lappend(NIL, makeString(pstrdup("trias"))), makeString(pstrdup("verdict")));
  return bytes_of(OidFunctionCall1Coll(LookupFuncName(name, 1, &text, false), C_COLLATION_OID,
                                       varlena_of(""))) != "n";
}

void forget(Datum, Oid table) {
  HASH_SEQ_STATUS scan;
  hash_seq_init(&scan, known);
  while (auto* entry = static_cast<Known*>(hash_seq_search(&scan))) {
    if (table != InvalidOid && entry->place.table != table) continue;
    if (entry->statistics != nullptr) heap_freetuple(entry->statistics);
    hash_search(known, &entry->place, HASH_REMOVE, nullptr);
  }
}

void start_remembering() {
  HASHCTL sizes{.keysize = sizeof(Place), .entrysize = sizeof(Known)};
  known = hash_create("trias estimates", 64, &sizes, HASH_ELEM | HASH_BLOBS);
  CacheRegisterRelcacheCallback(forget, 0);
}

HeapTuple work_out(Place place) {
  MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "trias sample", ALLOCSET_DEFAULT_SIZES);
  MemoryContext outer = MemoryContextSwitchTo(scratch);
  Relation table = RelationIdGetRelation(place.table);
  const auto column = static_cast<AttrNumber>(place.column);
  HeapTuple volatile statistics = nullptr;
  sampling = true;
  PG_TRY();
  {
    statistics = summarize(table, column, sample_visible(table, column));
  }
  PG_FINALLY();
  {
    sampling = false;
  }
  PG_END_TRY();
  RelationClose(table);
  MemoryContextSwitchTo(CacheMemoryContext);
  HeapTuple kept = heap_copytuple(statistics);
  MemoryContextSwitchTo(outer);
  MemoryContextDelete(scratch);
  return kept;
}

// A sample would make a serializable transaction conflict with every writer of the table.
bool can_sample(Place place) {
  return ActiveSnapshotSet() && !IsolationIsSerializable() &&
         get_rel_relkind(place.table) == RELKIND_RELATION &&
         SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(place.table), Int16GetDatum(place.column),
                               BoolGetDatum(false));
}

bool give_column_statistics(PlannerInfo*, RangeTblEntry* entry, AttrNumber column, VariableStatData* data) {
  if (entry->rtekind != RTE_RELATION || !hides_rows(entry->relid)) return false;
  if (sampling || entry->inh) return true;
  if (known == nullptr) start_remembering();
  const Place place{entry->relid, column};
  auto* found = static_cast<Known*>(hash_search(known, &place, HASH_FIND, nullptr));
  if (found == nullptr) {
    if (!can_sample(place)) return true;
    if (reads_every_row()) return false;
    HeapTuple statistics = work_out(place);
    found = static_cast<Known*>(hash_search(known, &place, HASH_ENTER, nullptr));
    found->statistics = statistics;
  }
  data->statsTuple = heap_copytuple(found->statistics);
  data->freefunc = heap_freetuple;
  return true;
}

bool withhold_index_statistics(PlannerInfo*, Oid index, AttrNumber, VariableStatData*) {
  return hides_rows(IndexGetRelation(index, false));
}

int32 width_by_type(Oid table, AttrNumber column) {
  if (column <= 0 || !hides_rows(table)) return 0;
  Oid type = InvalidOid;
  Oid collation = InvalidOid;
  int32 typmod = -1;
  get_atttypetypmodcoll(table, column, &type, &typmod, &collation);
  return get_typavgwidth(type, typmod);
}

void withhold_other_sources(PlannerInfo*, Oid table, bool, RelOptInfo* relation) {
  if (!hides_rows(table)) return;
  has_met_labels = true;
  relation->statlist = NIL;
  // All that this changes for a btree is that the planner doesn't read its least and greatest values.
  for (IndexOptInfo* index : Each<IndexOptInfo>{relation->indexlist})
    index->hypothetical = index->relam == BTREE_AM_OID;
}

// A large hash join takes the rows that match its other side's common values first.
void ignore_common_values(Plan* step) {
  Hash* hash = NODE_IF(Hash, step);
  if (hash != nullptr && hides_rows(hash->skewTable)) hash->skewTable = InvalidOid;
}

}  // namespace

void guard_estimates() {
  get_relation_stats_hook = give_column_statistics;
  get_index_stats_hook = withhold_index_statistics;
  get_attavgwidth_hook = width_by_type;
  get_relation_info_hook = withhold_other_sources;
}

void guard_hash_joins(PlannedStmt* planned) {
  if (has_met_labels) for_each_step(planned, ignore_common_values);
}

}  // namespace trias::extension
