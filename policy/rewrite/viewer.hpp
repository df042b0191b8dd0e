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

  // The wanted columns that aren't omitted, as the subject reads them. `qualifier` is empty or ends in a dot.
  std::string select_list(const Relation& relation, std::string_view qualifier,
                          const std::function<bool(const Column&)>& wanted) const;
  Refusal hidden(const Relation& relation, const Column& column) const;
  // Throws unless the subject may give the column a value in a new row.
  void check_insert(const Relation& relation, const Column& column) const;
};

std::string column_display(const Relation& relation, const Column& column);

// A boolean expression that raises the refusal in the engine.
std::string refuse_sql(const Refusal& refusal);
// A condition that stops a masked read from passing for a whole one.
std::string row_security_check(const Relation& relation);

}  // namespace trias::policy
