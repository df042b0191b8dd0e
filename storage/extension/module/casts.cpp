#include "storage/extension/module/casts.hpp"

#include "storage/extension/module/keyring.hpp"

extern "C" {
#include <access/htup_details.h>
#include <access/transam.h>
#include <catalog/namespace.h>
#include <catalog/pg_proc.h>
#include <parser/parse_coerce.h>
#include <parser/parse_collate.h>
#include <parser/parse_relation.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
#include <utils/typcache.h>
}

namespace trias::extension {
namespace {

// Null past the last. Dropped columns don't count.
const FormData_pg_attribute* live_column(TupleDesc row, int position) {
  for (const FormData_pg_attribute& column : std::span(row->attrs, row->natts)) {
    if (!column.attisdropped && position-- == 0) return &column;
  }
  return nullptr;
}

Node* fitted_at(Node* value, TupleDesc wanted, int position) {
  const FormData_pg_attribute* column = live_column(wanted, position);
  return column == nullptr ? value : fitted(value, *column);
}

// Makes it the subquery of a plain SELECT. A set operation can't compute on its results, and a DISTINCT that
// sorts by something else can't be printed as SQL.
void enclose(Query* query) {
  Query* inner = makeNode(Query);
  *inner = *query;
  ParseState* parser = make_parsestate(nullptr);
  ParseNamespaceItem* item =
      addRangeTableEntryForSubquery(parser, inner, makeAlias("results", NIL), false, true);
  addNSItemToQuery(parser, item, true, true, true);
  *query = {.type = T_Query,
            .commandType = CMD_SELECT,
            .canSetTag = inner->canSetTag,
            .rtable = parser->p_rtable,
            .jointree = makeFromExpr(parser->p_joinlist, nullptr),
            .targetList = expandNSItemAttrs(parser, item, 0, false, -1),
            .stmt_location = inner->stmt_location,
            .stmt_len = inner->stmt_len};
}

}  // namespace

ColumnType::ColumnType(Oid type, int32 typmod)
    : sealed(sealed_behind(type)), slot(typmod), declared(type), declared_typmod(typmod) {
  if (sealed == nullptr) return;
  getBaseTypeAndTypmod(type, &slot);
  const std::optional<Slot> found = find_slot(slot);
  declared = sealed->oid;
  declared_typmod = found ? found->typmod : -1;
}

const DeclaredType* sealed_behind(Oid type) {
  return type < FirstNormalObjectId ? nullptr : declared_type_of(getBaseType(type));
}

bool has_sealed_field(Oid type) {
  const Oid relation = type < FirstNormalObjectId ? InvalidOid : get_typ_typrelid(type);
  for (AttrNumber number = 1; relation != InvalidOid; ++number) {
    HeapTuple row = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relation), Int16GetDatum(number));
    if (row == nullptr) break;
    const Oid field = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row))->atttypid;
    ReleaseSysCache(row);
    if (sealed_behind(field) != nullptr) return true;
  }
  return false;
}

bool has_sealed_field(const TupleDescData* row) {
  for (const FormData_pg_attribute& field : std::span(row->attrs, row->natts)) {
    if (sealed_behind(field.atttypid) != nullptr) return true;
  }
  return false;
}

Oid relation_named(const RangeVar* name) {
  return name->schemaname == nullptr
             ? RelnameGetRelid(name->relname)
             : get_relname_relid(name->relname, get_namespace_oid(name->schemaname, true));
}

TupleDesc columns_of(Oid relation) { return lookup_rowtype_tupdesc_copy(get_rel_type_id(relation), -1); }

Oid own_function(const char* schema, const char* name, std::initializer_list<Oid> arguments) {
  const oidvector* types = buildoidvector(arguments.begin(), static_cast<int>(arguments.size()));
  return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name), PointerGetDatum(types),
                         ObjectIdGetDatum(get_namespace_oid(schema, true)));
}

Node* as_declared(Node* value, CoercionForm form) {
  const ColumnType type(exprType(value), exprTypmod(value));
  if (type.sealed == nullptr) return value;
  Node* cast = coerce_to_target_type(nullptr, value, exprType(value), type.declared, type.declared_typmod,
                                     COERCION_IMPLICIT, form, -1);
  return cast != nullptr ? cast : value;
}

Node* fitted(Node* value, const FormData_pg_attribute& wanted) {
  if (exprType(value) == wanted.atttypid) return value;
  const ColumnType from(exprType(value));
  const ColumnType to(wanted.atttypid, wanted.atttypmod);
  if (from.declared != to.declared) return value;
  Node* cast = to.sealed == nullptr
                   ? as_declared(value, COERCE_EXPLICIT_CAST)
                   : coerce_to_target_type(nullptr, value, exprType(value), wanted.atttypid, wanted.atttypmod,
                                           COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
  assign_expr_collations(nullptr, cast);
  return cast;
}

void fit_results(Query* query, TupleDesc wanted) {
  List*& results = query->commandType == CMD_SELECT ? query->targetList : query->returningList;
  for (TargetEntry* result : Each<TargetEntry>{results}) {
    Node* value = fitted_at(as_node(result->expr), wanted, result->resno - 1);
    if (result->resjunk || value == as_node(result->expr)) continue;
    // A WITH that writes must stay at the top.
    if ((query->setOperations != nullptr || query->distinctClause != NIL) && !query->hasModifyingCTE) {
      enclose(query);
      return fit_results(query, wanted);
    }
    if (query->setOperations != nullptr) return;
    // Sorting and grouping keep the value for which their operators were chosen.
    if (result->ressortgroupref != 0) {
      TargetEntry* key = makeTargetEntry(copy_of(result->expr),
                                         static_cast<AttrNumber>(list_length(results) + 1), nullptr, true);
      std::swap(key->ressortgroupref, result->ressortgroupref);
      results = lappend(results, key);
    }
    result->expr = as_expression(value);
    result->resorigtbl = InvalidOid;
    result->resorigcol = 0;
  }
}

void fit_fields(RowExpr* row, TupleDesc wanted) {
  for (int position = 0; position < list_length(row->args); ++position) {
    void*& field = lfirst(list_nth_cell(row->args, position));
    field = fitted_at(as_node(field), wanted, position);
  }
}

}  // namespace trias::extension
