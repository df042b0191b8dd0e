// One subject's view of a catalog: what a name means, and what it sees of each column.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"
#include "policy/model/subject.hpp"
#include "policy/refusal.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

// The schema in which the session finds each ambiguous name, if it does. The key "" gives its temporary
// schema.
using Schemas = std::map<std::string, std::string, std::less<>>;

struct Viewer {
  const Catalog& catalog;
  const Subject& subject;
  const Schemas& schemas;

  // Null for a relation that is neither protected nor a view of one.
  const Relation* resolve(std::string_view schema, std::string_view name) const;
  const Relation* resolve(Node range_var) const;

  Sight sight(const Column& column) const;
  bool is_restricted(const Column& column) const { return sight(column) != Sight::plain; }
  bool is_restricted(const Relation& relation) const;
  bool is_restricted(const TableRule& rule) const;
  // Whether masking the view's output would come too late.
  bool must_expand(const Relation& view) const;

  // Whether the mask must wait until the proxy has opened the value.
  bool is_masked_by_proxy(const Column& column) const;
  // Whether a statement must read seen() in the column's place.
  bool is_rewritten(const Column& column) const;
  // The column as the subject reads it. `qualifier` is empty or ends in a dot.
  std::string seen(const Column& column, std::string_view qualifier) const;
  // The WHERE clause of a subquery that selects the wanted columns; it may be empty.
  std::string safeguards(const Relation& relation, const std::function<bool(const Column&)>& wanted) const;

  // The wanted columns that aren't omitted, as the subject reads them.
  std::string select_list(const Relation& relation, std::string_view qualifier,
                          const std::function<bool(const Column&)>& wanted) const;
  Refusal hidden(const Relation& relation, const Column& column) const;
  // Throws unless the subject may give the column a value in a new row.
  void check_insert(const Relation& relation, const Column& column) const;
};

std::string column_display(const Relation& relation, const Column& column);

// A boolean expression that raises the refusal in the engine.
std::string refuse_sql(const Refusal& refusal);

}  // namespace trias::policy
