// The places where a statement reads or writes a relation.
#pragma once

#include <vector>

#include "policy/catalog/references.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

struct Use {
  Node range_var;
  Node statement;  // the innermost one around it
  Node sample;     // its TABLESAMPLE clause
  bool is_target = false;
  bool in_opaque_join = false;  // NATURAL or aliased, so its columns can be used without their own names
};

// Leaves out names that mean a WITH query.
std::vector<Use> find_uses(Node statement);

// Whether a read may use columns without naming them.
bool takes_whole_row(const References& references, const Use& use, const Relation& relation);

// SET (a, b) = x holds x once for each column.
bool is_repeated_source(Node node);

}  // namespace trias::policy
