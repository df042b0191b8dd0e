#include "storage/extension/module/views.hpp"

#include "storage/extension/module/casts.hpp"

extern "C" {
#include <access/genam.h>
#include <access/htup_details.h>
#include <access/table.h>
#include <access/xact.h>
#include <catalog/dependency.h>
#include <catalog/indexing.h>
#include <catalog/namespace.h>
#include <catalog/pg_class.h>
#include <catalog/pg_depend.h>
#include <catalog/pg_type.h>
#include <rewrite/rewriteSupport.h>
#include <utils/fmgroids.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace trias::extension {
namespace {

// Shows `visit` each row of pg_depend that refers to the object.
template <typename Visit>
void for_each_use(Oid catalog, Oid object, const Visit& visit) {
  std::array<ScanKeyData, 2> keys;
  ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(catalog));
  ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
  Relation depend = table_open(DependRelationId, RowExclusiveLock);
  SysScanDesc scan = systable_beginscan(depend, DependReferenceIndexId, true, nullptr, 2, keys.data());
  while (HeapTuple row = systable_getnext(scan))
    visit(*reinterpret_cast<Form_pg_depend>(GETSTRUCT(row)), depend, row);
  systable_endscan(scan);
  table_close(depend, RowExclusiveLock);
}

// A use of the whole row leaves no trace of its own, so any object that reads the view counts.
bool is_in_use(const FormData_pg_attribute& column) {
  const Oid own_rule = get_rewrite_oid(column.attrelid, ViewSelectRuleName, false);
  bool found = false;
  const auto note = [&](const FormData_pg_depend& use, Relation /*catalog*/, HeapTuple /*row*/) {
    found = found || (use.objid != own_rule && use.deptype != DEPENDENCY_INTERNAL &&
                      (use.refobjsubid == column.attnum || use.deptype == DEPENDENCY_NORMAL));
  };
  const Oid row_type = get_rel_type_id(column.attrelid);
  for_each_use(RelationRelationId, column.attrelid, note);
  for_each_use(TypeRelationId, row_type, note);
  for_each_use(TypeRelationId, get_array_type(row_type), note);
  return found;
}

void move_type_dependency(const FormData_pg_attribute& column, Oid type) {
  for_each_use(TypeRelationId, column.atttypid,
               [&](const FormData_pg_depend& use, Relation catalog, HeapTuple row) {
                 if (use.classid == RelationRelationId && use.objid == column.attrelid &&
                     use.objsubid == column.attnum)
                   CatalogTupleDelete(catalog, &row->t_self);
               });
  const ObjectAddress user{RelationRelationId, column.attrelid, column.attnum};
  const ObjectAddress used{TypeRelationId, type, 0};
  recordDependencyOn(&user, &used, DEPENDENCY_NORMAL);
}

// Sealing the new values to fit would tie the view to a key that it has no other use for.
void retype_view_column(const FormData_pg_attribute& column, Node* value) {
  if (is_in_use(column)) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("view column \"%s\" shows an encrypted column, and can't be given another source while "
                   "other objects use it",
                   NameStr(column.attname)),
            errhint("Drop those objects, replace the view, and create them again."));
  }
  Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
  HeapTuple row = SearchSysCacheCopyAttNum(column.attrelid, column.attnum);
  auto* changed = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
  changed->atttypid = exprType(value);
  changed->atttypmod = exprTypmod(value);
  changed->attstorage = get_typstorage(changed->atttypid);
  get_typlenbyvalalign(changed->atttypid, &changed->attlen, &changed->attbyval, &changed->attalign);
  CatalogTupleUpdate(catalog, &row->t_self, row);
  table_close(catalog, RowExclusiveLock);
  move_type_dependency(column, exprType(value));
  CommandCounterIncrement();
}

}  // namespace

void fit_to_replaced_view(Query* query, const RangeVar* name) {
  Oid view = InvalidOid;
  RangeVarGetAndCheckCreationNamespace(copy_of(name), AccessExclusiveLock, &view);
  if (view == InvalidOid || get_rel_relkind(view) != RELKIND_VIEW) return;
  TupleDesc columns = columns_of(view);
  for (const TargetEntry* result : Each<TargetEntry>{query->targetList}) {
    if (result->resjunk || result->resno > columns->natts) break;
    FormData_pg_attribute& column = columns->attrs[result->resno - 1];
    Node* value = as_node(result->expr);
    const ColumnType old_type(column.atttypid, column.atttypmod);
    const ColumnType new_type(exprType(value), exprTypmod(value));
    if (old_type.sealed == nullptr) continue;
    if (column.atttypid != exprType(value) && old_type.declared == new_type.declared &&
        old_type.declared_typmod == new_type.declared_typmod)
      retype_view_column(column, value);
    column.atttypid = exprType(value);
  }
  fit_results(query, columns);
}

}  // namespace trias::extension
