#include "storage/extension/guards/sample.hpp"

#include <algorithm>

#include "storage/extension/module/nodes.hpp"

extern "C" {
#include <access/htup_details.h>
#include <catalog/pg_type.h>
#include <executor/executor.h>
#include <optimizer/planner.h>
#include <parser/parse_relation.h>
#include <rewrite/rowsecurity.h>
#include <storage/bufmgr.h>
#include <utils/datum.h>
#include <utils/fmgroids.h>
#include <utils/snapmgr.h>
}

namespace trias::extension {
namespace {

constexpr double pages_wanted = 64;
constexpr int most_rows = 30000;

struct Collector {
  DestReceiver receiver;
  MemoryContext memory;
  Sample sample;
};

bool collect(TupleTableSlot* row, DestReceiver* receiver) {
  auto& [base, memory, sample] = *reinterpret_cast<Collector*>(receiver);
  const FormData_pg_attribute* column = TupleDescAttr(row->tts_tupleDescriptor, 0);
  bool& null = sample.nulls[sample.size];
  const Datum value = slot_getattr(row, 1, &null);
  MemoryContext outer = MemoryContextSwitchTo(memory);
  sample.values[sample.size++] = null ? 0 : datumCopy(value, column->attbyval, column->attlen);
  MemoryContextSwitchTo(outer);
  return sample.size < most_rows;
}

TableSampleClause* fixed_pages(double share) {
  auto* clause = makeNode(TableSampleClause);
  clause->tsmhandler = F_SYSTEM;
  const Datum percent = Float4GetDatum(static_cast<float4>(100 * share));
  clause->args = lappend(NIL, makeConst(FLOAT4OID, -1, InvalidOid, sizeof(float4), percent, false, true));
  clause->repeatable = as_expression(as_node(
      makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(0), false, FLOAT8PASSBYVAL)));
  return clause;
}

// Built by hand, so that it needs no grant and runs no policy but the label test: the account may be
// reaching the table through a view.
Query* sampling_query(Relation table, AttrNumber column, double share) {
  ParseState* parser = make_parsestate(nullptr);
  RangeTblEntry* entry =
      addRangeTableEntryForRelation(parser, table, AccessShareLock, nullptr, false, true)->p_rte;
  entry->requiredPerms = 0;
  entry->tablesample = fixed_pages(share);
  auto* reference = makeNode(RangeTblRef);
  reference->rtindex = 1;

  const FormData_pg_attribute* about = TupleDescAttr(RelationGetDescr(table), column - 1);
  Var* value = makeVar(1, column, about->atttypid, about->atttypmod, about->attcollation, 0);
  auto* query = makeNode(Query);
  query->commandType = CMD_SELECT;
  query->canSetTag = true;
  query->hasSubLinks = true;
  query->rtable = parser->p_rtable;
  query->jointree = makeFromExpr(lappend(NIL, reference), as_node(copy_of(label_test_of(table))));
  query->targetList =
      lappend(NIL, makeTargetEntry(as_expression(as_node(value)), 1, pstrdup("value"), false));
  return query;
}

}  // namespace

Expr* label_test_of(Relation table) {
  if (table->rd_rsdesc == nullptr) return nullptr;
  for (const RowSecurityPolicy* policy : Each<RowSecurityPolicy>{table->rd_rsdesc->policies}) {
    if (strcmp(policy->policy_name, "trias select") == 0) return policy->qual;
  }
  return nullptr;
}

Sample sample_visible(Relation table, AttrNumber column) {
  const double share = pages_wanted / std::max<double>(pages_wanted, RelationGetNumberOfBlocks(table));
  Collector collector{.receiver = *None_Receiver,
                      .memory = CurrentMemoryContext,
                      .sample = {static_cast<Datum*>(palloc(most_rows * sizeof(Datum))),
                                 static_cast<bool*>(palloc(most_rows)), 0, share}};
  collector.receiver.receiveSlot = collect;
  PlannedStmt* plan = standard_planner(sampling_query(table, column, share), "", 0, nullptr);
  plan->jitFlags = 0;
  QueryDesc* run = CreateQueryDesc(plan, "", GetActiveSnapshot(), InvalidSnapshot, &collector.receiver,
                                   nullptr, nullptr, 0);
  ExecutorStart(run, EXEC_FLAG_SKIP_TRIGGERS);
  ExecutorRun(run, ForwardScanDirection, 0, true);
  ExecutorFinish(run);
  ExecutorEnd(run);
  FreeQueryDesc(run);
  return collector.sample;
}

}  // namespace trias::extension
