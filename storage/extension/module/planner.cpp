#include "storage/extension/module/planner.hpp"

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/keyring.hpp"
#include "storage/extension/module/plans.hpp"
#include "storage/extension/module/rows.hpp"
#include "storage/extension/module/unchanged_keys.hpp"

extern "C" {
#include <access/htup_details.h>
#include <catalog/pg_am.h>
#include <catalog/pg_index.h>
#include <nodes/makefuncs.h>
#include <nodes/nodeFuncs.h>
#include <nodes/supportnodes.h>
#include <optimizer/plancat.h>
#include <optimizer/planner.h>
#include <utils/lsyscache.h>
#include <utils/selfuncs.h>
#include <utils/syscache.h>
#include <utils/typcache.h>
}

namespace trias::extension {
namespace {

planner_hook_type next_planner = nullptr;
get_relation_info_hook_type next_relation_hook = nullptr;
get_index_stats_hook_type next_statistics_hook = nullptr;

// Null outside `plan`. The library can be loaded halfway through planning, and then nothing would mend the
// plan.
bool* twins_shown = nullptr;

template <typename T>
void copy_array(T*& array, int count) {
  array = static_cast<T*>(memcpy(palloc(count * sizeof(T)), array, count * sizeof(T)));
}

IndexOptInfo* editable_copy(const IndexOptInfo* index) {
  auto* copy = makeNode(IndexOptInfo);
  *copy = *index;
  copy_array(copy->indexkeys, copy->ncolumns);
  copy_array(copy->canreturn, copy->ncolumns);
  copy_array(copy->opcintype, copy->nkeycolumns);
  copy_array(copy->opfamily, copy->nkeycolumns);
  copy->sortopfamily = index->sortopfamily == nullptr ? nullptr : copy->opfamily;
  copy->indextlist = static_cast<List*>(copyObjectImpl(index->indextlist));
  return copy;
}

// Null if the index has no sealed column.
IndexOptInfo* twin_of(const IndexOptInfo* index) {
  IndexOptInfo* twin = nullptr;
  for (int column = 0; index->relam == BTREE_AM_OID && column < index->nkeycolumns; ++column) {
    if (index->indexkeys[column] == 0 || declared_type_of(index->opcintype[column]) == nullptr) continue;
    Node* value = opened(as_node(list_nth_node(TargetEntry, index->indextlist, column)->expr));
    if (value == nullptr) continue;
    if (twin == nullptr) twin = editable_copy(index);
    const TypeCacheEntry* declared = lookup_type_cache(exprType(value), TYPECACHE_BTREE_OPFAMILY);
    twin->indexkeys[column] = 0;
    twin->canreturn[column] = false;
    twin->opfamily[column] = declared->btree_opf;
    twin->opcintype[column] = declared->btree_opintype;
    list_nth_node(TargetEntry, twin->indextlist, column)->expr = reinterpret_cast<Expr*>(value);
  }
  if (twin == nullptr) return nullptr;
  twin->indexprs = NIL;
  for (int column = 0; column < twin->ncolumns; ++column) {
    if (twin->indexkeys[column] != 0) continue;
    twin->indexprs = lappend(twin->indexprs, list_nth_node(TargetEntry, twin->indextlist, column)->expr);
  }
  return twin;
}

void show_twins(PlannerInfo* root, Oid table, bool inherited, RelOptInfo* relation) {
  if (next_relation_hook != nullptr) next_relation_hook(root, table, inherited, relation);
  if (twins_shown == nullptr) return;
  const int count = list_length(relation->indexlist);
  for (int position = 0; position < count; ++position) {
    if (IndexOptInfo* twin = twin_of(list_nth_node(IndexOptInfo, relation->indexlist, position))) {
      relation->indexlist = lappend(relation->indexlist, twin);
      *twins_shown = true;
    }
  }
}

// A twin's column has the statistics of the table's: they hold no values, so they fit either type.
bool lend_statistics(PlannerInfo* root, Oid index, AttrNumber column, VariableStatData* data) {
  HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
  const auto* definition = reinterpret_cast<Form_pg_index>(GETSTRUCT(row));
  const Oid table = definition->indrelid;
  const AttrNumber source = definition->indkey.values[column - 1];
  ReleaseSysCache(row);
  if (source == 0 || declared_type_of(getBaseType(get_atttype(table, source))) == nullptr) {
    return next_statistics_hook != nullptr && next_statistics_hook(root, index, column, data);
  }
  RangeTblEntry* entry = makeNode(RangeTblEntry);
  entry->relid = table;
  if (get_relation_stats_hook != nullptr && get_relation_stats_hook(root, entry, source, data)) return true;
  data->statsTuple =
      SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table), Int16GetDatum(source), BoolGetDatum(false));
  data->freefunc = ReleaseSysCache;
  return true;
}

// The operator of the index's real class that does what `shown` does for its twin.
Oid real_operator(Oid index, Node* key, Oid shown) {
  while (IsA(key, RelabelType)) key = as_node(castNode(RelabelType, key)->arg);
  Oid family = InvalidOid;
  Oid indexed = InvalidOid;
  get_opclass_opfamily_and_input_type(get_index_column_opclass(index, castNode(Var, key)->varattno), &family,
                                      &indexed);
  if (declared_type_of(indexed) == nullptr || op_in_opfamily(shown, family)) return shown;
  int strategy = 0;
  Oid left = InvalidOid;
  Oid right = InvalidOid;
  get_op_opfamily_properties(shown, lookup_type_cache(exprType(key), TYPECACHE_BTREE_OPFAMILY)->btree_opf,
                             false, &strategy, &left, &right);
  const Oid real = get_opfamily_member(family, indexed, right, static_cast<int16>(strategy));
  if (real == InvalidOid) elog(ERROR, "no operator of the sealed types stands for operator %u", shown);
  return real;
}

template <typename Comparison>
void mend_comparison(Oid index, Comparison* comparison) {
  comparison->opno = real_operator(index, as_node(linitial(comparison->args)), comparison->opno);
  comparison->opfuncid = get_opcode(comparison->opno);
}

template <typename Scan>
void mend_conditions(Scan* scan) {
  for (int position = 0; position < list_length(scan->indexqual); ++position) {
    Node* condition = as_node(list_nth(scan->indexqual, position));
    if (IsA(condition, OpExpr)) mend_comparison(scan->indexid, castNode(OpExpr, condition));
    if (IsA(condition, ScalarArrayOpExpr))
      mend_comparison(scan->indexid, castNode(ScalarArrayOpExpr, condition));
    if (!IsA(condition, RowCompareExpr)) continue;
    RowCompareExpr* row = castNode(RowCompareExpr, condition);
    row->opnos = list_copy(row->opnos);  // the condition that rechecks the row shares this list
    for (int field = 0; field < list_length(row->opnos); ++field) {
      Oid& shown = lfirst_oid(list_nth_cell(row->opnos, field));
      shown = real_operator(scan->indexid, as_node(list_nth(row->largs, field)), shown);
    }
  }
}

void mend_step(Plan* plan) {
  if (IsA(plan, IndexScan)) mend_conditions(castNode(IndexScan, plan));
  if (IsA(plan, IndexOnlyScan)) mend_conditions(castNode(IndexOnlyScan, plan));
  if (IsA(plan, BitmapIndexScan)) mend_conditions(castNode(BitmapIndexScan, plan));
}

PlannedStmt* plan(Query* query, const char* text, int options, ParamListInfo parameters) {
  quote_json_fields(query);
  keep_unchanged_keys(query);
  bool* const outer = twins_shown;
  bool shown = false;
  PlannedStmt* volatile planned = nullptr;
  twins_shown = &shown;
  PG_TRY();
  {
    planned = (next_planner != nullptr ? next_planner : standard_planner)(query, text, options, parameters);
  }
  PG_FINALLY();
  {
    twins_shown = outer;
  }
  PG_END_TRY();
  if (shown) for_each_step(planned, mend_step);
  return planned;
}

}  // namespace

Node* opened(Node* sealed) {
  int32 slot_id = exprTypmod(sealed);
  const Oid type = getBaseTypeAndTypmod(exprType(sealed), &slot_id);
  const DeclaredType* declared = declared_type_of(type);
  const Oid function = declared == nullptr ? InvalidOid : own_function("trias_private", "open", {type});
  if (function == InvalidOid) return nullptr;
  const Oid collation = exprCollation(sealed);
  FuncExpr* call =
      makeFuncExpr(function, declared->oid, lappend(NIL, sealed), collation, collation, COERCE_EXPLICIT_CAST);
  const std::optional<Slot> slot = find_slot(slot_id);
  return applyRelabelType(as_node(call), declared->oid, slot ? slot->typmod : -1, collation,
                          COERCE_IMPLICIT_CAST, -1, false);
}

void install_planner_hooks() {
  next_planner = planner_hook;
  planner_hook = plan;
  next_relation_hook = get_relation_info_hook;
  get_relation_info_hook = show_twins;
  next_statistics_hook = get_index_stats_hook;
  get_index_stats_hook = lend_statistics;
}

// A cast to the declared typmod, or to none, can't fail or change the value. So it becomes the leakproof
// form.
SQL_FUNCTION(trias_simplify_open) {
  Node* request = as_node(PG_GETARG_POINTER(0));
  if (!IsA(request, SupportRequestSimplify)) PG_RETURN_POINTER(nullptr);
  const FuncExpr* call = castNode(SupportRequestSimplify, request)->fcall;
  Node* wanted = as_node(lsecond(call->args));
  Node* value = opened(as_node(linitial(call->args)));
  if (value == nullptr || !IsA(wanted, Const) || castNode(Const, wanted)->constisnull)
    PG_RETURN_POINTER(nullptr);
  const int32 typmod = DatumGetInt32(castNode(Const, wanted)->constvalue);
  if (typmod >= 0 && typmod != exprTypmod(value)) PG_RETURN_POINTER(nullptr);
  PG_RETURN_POINTER(applyRelabelType(value, call->funcresulttype, typmod, call->funccollid,
                                     COERCE_IMPLICIT_CAST, -1, false));
}

}  // namespace trias::extension
