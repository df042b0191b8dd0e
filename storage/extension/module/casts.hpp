// Expressions that take a value between a sealed type and its declared one.
#pragma once

#include <initializer_list>

#include "storage/extension/module/declared_types.hpp"
#include "storage/extension/module/nodes.hpp"

extern "C" {
#include <access/tupdesc.h>
}

namespace trias::extension {

// A column's type, and what it would be if the column weren't encrypted.
struct ColumnType {
  explicit ColumnType(Oid type, int32 typmod = -1);

  const DeclaredType* sealed;  // null for a plain type
  int32 slot;
  Oid declared;
  int32 declared_typmod;
};

// Null for a plain type. Unlike ColumnType, it needs no keys.
const DeclaredType* sealed_behind(Oid type);
// Whether it is a row type, and one of its own fields is sealed.
bool has_sealed_field(Oid type);
bool has_sealed_field(const TupleDescData* row);
// Takes no lock and raises no error. Invalid if there is none.
Oid relation_named(const RangeVar* name);
// A copy.
TupleDesc columns_of(Oid relation);

// One of our functions, if the database has it. A lookup by name would need USAGE on the schema.
Oid own_function(const char* schema, const char* name, std::initializer_list<Oid> arguments);

// These return `value` itself if there is nothing to do.
Node* as_declared(Node* value, CoercionForm form);
// Converts only where the types differ because one of them is sealed.
Node* fitted(Node* value, const FormData_pg_attribute& wanted);

// Fits each of the query's results to its column in `wanted`.
void fit_results(Query* query, TupleDesc wanted);
void fit_fields(RowExpr* row, TupleDesc wanted);

}  // namespace trias::extension
