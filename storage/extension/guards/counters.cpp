// An index scan counts the hidden rows that it meets, which would answer any guess. A database's totals can
// be read from every other database, by code that Trias doesn't judge. So reads of a labelled table go
// uncounted.
#include "storage/extension/guards/guards.hpp"
#include "storage/extension/guards/sample.hpp"

extern "C" {
#include <access/xact.h>
#include <executor/executor.h>
#include <pgstat.h>
#include <utils/memutils.h>
}

namespace trias::extension {
namespace {

List* labelled_relations = NIL;  // those that this transaction has opened, with their indexes

void note_labelled(QueryDesc* query, int flags) {
  standard_ExecutorStart(query, flags);
  for (Index place = 0; place < query->estate->es_range_table_size; ++place) {
    Relation table = query->estate->es_relations[place];
    if (table == nullptr || label_test_of(table) == nullptr) continue;
    if (list_member_oid(labelled_relations, table->rd_id)) continue;
    MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);
    List* family = lappend_oid(RelationGetIndexList(table), table->rd_id);
    labelled_relations = list_concat(labelled_relations, family);
    MemoryContextSwitchTo(outer);
  }
}

// A session adds its counts to the totals only between transactions.
void drop_counts(XactEvent event, void*) {
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
      event == XACT_EVENT_PRE_PREPARE)
    return;
  for (int place = 0; place < list_length(labelled_relations); ++place) {
    PgStat_TableStatus* pending = find_tabstat_entry(list_nth_oid(labelled_relations, place));
    if (pending == nullptr) continue;
    PgStat_TableCounts& counts = pending->t_counts;
    counts.t_tuples_returned = counts.t_tuples_fetched = counts.t_blocks_fetched = counts.t_blocks_hit = 0;
  }
  labelled_relations = NIL;
}

}  // namespace

void guard_counters() {
  ExecutorStart_hook = note_labelled;
  RegisterXactCallback(drop_counts, nullptr);
}

}  // namespace trias::extension
