#include "storage/extension/module/rows.hpp"

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/values.hpp"

extern "C" {
#include <access/htup_details.h>
#include <catalog/pg_type.h>
#include <funcapi.h>
#include <utils/fmgroids.h>
#include <utils/json.h>
#include <utils/lsyscache.h>
#include <utils/typcache.h>
}

namespace trias::extension {
namespace {

const char* json_places(const TupleDescData* row);

// Where a value of the type holds sealed json: `true`, or an object with an entry for each field that holds
// some. Null if it holds none.
const char* json_places(Oid type) {
  check_stack_depth();
  if (const DeclaredType* sealed = sealed_behind(type))
    return sealed->oid == JSONOID || sealed->oid == JSONBOID ? "true" : nullptr;
  type = getBaseType(type);
  if (const Oid element = get_element_type(type)) return json_places(element);
  const Oid relation = get_typ_typrelid(type);
  return relation == InvalidOid ? nullptr : json_places(columns_of(relation));
}

const char* json_places(const TupleDescData* row) {
  StringInfo object = makeStringInfo();
  for (const FormData_pg_attribute& field : std::span(row->attrs, row->natts)) {
    const char* places = field.attisdropped ? nullptr : json_places(field.atttypid);
    if (places == nullptr) continue;
    appendStringInfoChar(object, object->len == 0 ? '{' : ',');
    escape_json(object, NameStr(field.attname));
    appendStringInfo(object, ":%s", places);
  }
  return object->len == 0 ? nullptr : psprintf("%s}", object->data);
}

// Which argument holds the JSON that the function makes rows of.
std::optional<int> document_argument(const FuncExpr* call) {
  switch (call != nullptr ? call->funcid : InvalidOid) {
    case F_JSON_TO_RECORD:
    case F_JSON_TO_RECORDSET:
    case F_JSONB_TO_RECORD:
    case F_JSONB_TO_RECORDSET:
      return 0;
    case F_JSON_POPULATE_RECORD:
    case F_JSON_POPULATE_RECORDSET:
    case F_JSONB_POPULATE_RECORD:
    case F_JSONB_POPULATE_RECORDSET:
      return 1;
    default:
      return std::nullopt;
  }
}

void quote_document(FuncExpr* call, const char* places) {
  // json_populate_record's arguments have names, so they can come in any order.
  for (int position = 0; places != nullptr && position < list_length(call->args); ++position) {
    auto* named = NODE_IF(NamedArgExpr, list_nth(call->args, position));
    if ((named != nullptr ? named->argnumber : position) != document_argument(call)) continue;
    void*& document =
        named != nullptr ? reinterpret_cast<void*&>(named->arg) : lfirst(list_nth_cell(call->args, position));
    const Oid type = getBaseType(exprType(as_node(document)));
    const Oid quote = own_function("trias", "quote_strings", {type, JSONBOID});
    const auto* inner = NODE_IF(FuncExpr, document);
    if (quote == InvalidOid || (inner != nullptr && inner->funcid == quote)) return;
    Const* map = makeConst(JSONBOID, -1, InvalidOid, -1,
                           DirectFunctionCall1(jsonb_in, CStringGetDatum(places)), false, false);
    document = makeFuncExpr(quote, type, lappend(lappend(NIL, document), map), InvalidOid, InvalidOid,
                            COERCE_EXPLICIT_CALL);
  }
}

bool quote_documents(Node* node, void* unused) {
  if (node == nullptr) return false;
  if (auto* call = NODE_IF(FuncExpr, node); document_argument(call))
    quote_document(call, json_places(call->funcresulttype));
  if (const auto* from = NODE_IF(RangeTblFunction, node); from != nullptr && from->funccolnames != NIL) {
    if (auto* call = NODE_IF(FuncExpr, from->funcexpr); document_argument(call)) {
      quote_document(call, json_places(BuildDescFromLists(from->funccolnames, from->funccoltypes,
                                                          from->funccoltypmods, from->funccolcollations)));
    }
  }
  return walk(node, quote_documents, unused);
}

[[noreturn]] void report_other_fields(Oid type) {
  ereport(ERROR, errcode(ERRCODE_CANNOT_COERCE),
          errmsg("cannot cast type record to %s", format_type_be(type)));
  pg_unreachable();
}

// How one call site turns its records into rows.
struct RowPlan {
  struct Field {
    int source;  // negative for a dropped column
    const DeclaredType* sealed;
    int32 slot;
  };

  TupleDesc from, to;
  Field* fields;
};

RowPlan* plan_row(HeapTupleHeader record, Oid type) {
  auto* plan = static_cast<RowPlan*>(palloc(sizeof(RowPlan)));
  plan->from =
      lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(record), HeapTupleHeaderGetTypMod(record));
  plan->to = lookup_rowtype_tupdesc_copy(type, -1);
  plan->fields = static_cast<RowPlan::Field*>(palloc(plan->to->natts * sizeof(RowPlan::Field)));
  int source = 0;
  for (int number = 0; number < plan->to->natts; ++number) {
    const FormData_pg_attribute& field = plan->to->attrs[number];
    plan->fields[number] = {.source = -1};
    if (field.attisdropped) continue;
    if (source == plan->from->natts) report_other_fields(type);
    const FormData_pg_attribute& given = plan->from->attrs[source];
    const ColumnType wanted(field.atttypid, field.atttypmod);
    // Sealing applies a length, but nothing would apply a plain field's.
    const bool fits = wanted.sealed != nullptr || field.atttypmod < 0 || field.atttypmod == given.atttypmod;
    if (given.atttypid != wanted.declared || !fits) report_other_fields(type);
    plan->fields[number] = {source++, wanted.sealed, wanted.slot};
  }
  if (source != plan->from->natts) report_other_fields(type);
  return plan;
}

}  // namespace

void quote_json_fields(Query* query) { quote_documents(as_node(query), nullptr); }

// Gives a record of opened values the second argument's row type. Unlike a cast, it keeps a NULL row NULL.
SQL_FUNCTION(trias_row_of) {
  if (PG_ARGISNULL(0)) PG_RETURN_NULL();
  require_admission();
  HeapTupleHeader record = PG_GETARG_HEAPTUPLEHEADER(0);
  auto* plan = static_cast<RowPlan*>(fcinfo->flinfo->fn_extra);
  if (plan == nullptr || plan->from->tdtypeid != HeapTupleHeaderGetTypeId(record) ||
      plan->from->tdtypmod != HeapTupleHeaderGetTypMod(record)) {
    MemoryContext callers = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
    fcinfo->flinfo->fn_extra = plan = plan_row(record, get_fn_expr_argtype(fcinfo->flinfo, 1));
    MemoryContextSwitchTo(callers);
  }
  auto* values = static_cast<Datum*>(palloc0(plan->to->natts * sizeof(Datum)));
  auto* nulls = static_cast<bool*>(palloc(plan->to->natts));
  HeapTupleData tuple{.t_len = HeapTupleHeaderGetDatumLength(record), .t_data = record};
  for (int number = 0; number < plan->to->natts; ++number) {
    const RowPlan::Field& field = plan->fields[number];
    nulls[number] = true;
    if (field.source >= 0)
      values[number] = heap_getattr(&tuple, field.source + 1, plan->from, &nulls[number]);
    if (!nulls[number] && field.sealed != nullptr)
      values[number] = seal_value(*field.sealed, values[number], field.slot);
  }
  return HeapTupleGetDatum(heap_form_tuple(plan->to, values, nulls));
}

}  // namespace trias::extension
