#pragma once

#include "policy/catalog/catalog.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

// Whether this DDL on a protected table can neither copy, test nor destroy its values.
bool is_everyday(Node statement, const Relation& table);

}  // namespace trias::policy
