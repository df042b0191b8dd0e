#pragma once

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// Works out what each view does with protected columns. One that only passes a column on inherits the
// column's rule, and is then rewritten as a table is, which keeps its grants and lets it be updated.
void trace_views(Catalog& catalog);

}  // namespace trias::policy
