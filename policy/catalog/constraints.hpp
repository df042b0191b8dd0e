// The ways in which a table's own indexes and constraints could tell of its protected columns.
#pragma once

#include "policy/catalog/catalog.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

// Once the columns have their rules, and before views are traced.
void trace_constraints(Catalog& catalog, Node description);

}  // namespace trias::policy
