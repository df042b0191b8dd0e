#pragma once

#include "policy/catalog/catalog.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

// In the form in which a policy lists it under `approved`.
std::string digest_of(std::string_view definition);

// Fills in the catalog's stored code. Its relations must be complete.
void review_stored_code(Catalog& catalog, const Binding& binding, Node description);

}  // namespace trias::policy
