// What Citus adds to a database: shards under other names, and functions that run SQL on them.
#pragma once

#include "policy/catalog/catalog.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

// Call it once the tables are bound, and before the stored code is reviewed. Without Citus it does nothing.
void bind_citus(Catalog& catalog, Node description);

}  // namespace trias::policy
