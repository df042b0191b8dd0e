#include "storage/extension/module/unchanged_keys.hpp"

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/keyring.hpp"

extern "C" {
#include <access/htup_details.h>
#include <access/relation.h>
#include <access/sysattr.h>
#include <catalog/pg_type.h>
#include <commands/trigger.h>
#include <parser/parsetree.h>
#include <utils/expandedrecord.h>
#include <utils/rel.h>
#include <utils/relcache.h>
}

namespace trias::extension {
namespace {

bool is_in_key(Oid table, AttrNumber column) {
  Relation relation = relation_open(table, NoLock);
  const Bitmapset* keys = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_KEY);
  relation_close(relation, NoLock);
  return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, keys);
}

void keep_in(const Query* query, const List* assignments) {
  for (TargetEntry* assignment : Each<TargetEntry>{assignments}) {
    Node* value = as_node(assignment->expr);
    const Oid type = exprType(value);
    if (assignment->resjunk || sealed_behind(type) == nullptr ||
        !is_in_key(rt_fetch(query->resultRelation, query->rtable)->relid, assignment->resno))
      continue;
    const Oid choose = own_function("trias_private", "unless_same", {ANYELEMENTOID, ANYELEMENTOID});
    if (choose == InvalidOid) return;
    const Oid collation = exprCollation(value);
    Var* stored = makeVar(query->resultRelation, assignment->resno, type, exprTypmod(value), collation, 0);
    assignment->expr = as_expression(as_node(makeFuncExpr(choose, type, lappend(lappend(NIL, value), stored),
                                                          collation, collation, COERCE_EXPLICIT_CALL)));
  }
}

// Nothing for a damaged value, which an UPDATE must be able to replace.
std::optional<std::string_view> plaintext_of(std::string_view stored) {
  auto* buffer = static_cast<char*>(palloc(stored.size()));
  const std::optional<std::size_t> size = try_open_bytes(stored, {buffer, stored.size()});
  return size ? std::optional(std::string_view(buffer, *size)) : std::nullopt;
}

bool is_same_value(Datum first, Datum second) {
  const std::optional<std::string_view> plaintext = plaintext_of(bytes_of(first));
  return plaintext && plaintext == plaintext_of(bytes_of(second));
}

}  // namespace

void keep_unchanged_keys(const TriggerData* trigger, ExpandedRecordHeader* row) {
  const TriggerEvent event = trigger->tg_event;
  if (!TRIGGER_FIRED_BY_UPDATE(event) || !TRIGGER_FIRED_BEFORE(event) || !TRIGGER_FIRED_FOR_ROW(event))
    return;
  TupleDesc columns = RelationGetDescr(trigger->tg_relation);
  if (row == nullptr || row->er_typeid != columns->tdtypeid) return;
  for (const FormData_pg_attribute& column : std::span(columns->attrs, columns->natts)) {
    if (column.attisdropped || sealed_behind(column.atttypid) == nullptr ||
        !is_in_key(column.attrelid, column.attnum))
      continue;
    bool was_null = false;
    bool is_null = false;
    const Datum stored = heap_getattr(trigger->tg_trigtuple, column.attnum, columns, &was_null);
    const Datum value = expanded_record_get_field(row, column.attnum, &is_null);
    if (!was_null && !is_null && is_same_value(stored, value))
      expanded_record_set_field(row, column.attnum, stored, false, false);
  }
}

void keep_unchanged_keys(Query* query) {
  if (query->commandType == CMD_UPDATE) keep_in(query, query->targetList);
  if (query->onConflict != nullptr) keep_in(query, query->onConflict->onConflictSet);
  for (const MergeAction* action : Each<MergeAction>{query->mergeActionList}) {
    if (action->commandType == CMD_UPDATE) keep_in(query, action->targetList);
  }
  for (const CommonTableExpr* with : Each<CommonTableExpr>{query->cteList})
    keep_unchanged_keys(castNode(Query, with->ctequery));
}

// The first value, unless the second has the same plaintext.
SQL_FUNCTION(trias_unless_same) {
  if (PG_ARGISNULL(0)) PG_RETURN_NULL();
  if (PG_ARGISNULL(1)) return PG_GETARG_DATUM(0);
  void*& checked = fcinfo->flinfo->fn_extra;
  if (checked == nullptr && sealed_behind(get_fn_expr_argtype(fcinfo->flinfo, 0)) == nullptr)
    fail(ERRCODE_DATATYPE_MISMATCH, "the values are not sealed");
  checked = fcinfo->flinfo;
  return PG_GETARG_DATUM(is_same_value(PG_GETARG_DATUM(1), PG_GETARG_DATUM(0)) ? 1 : 0);
}

}  // namespace trias::extension
