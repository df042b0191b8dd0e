// What rules out encrypting a column as the policy says.
#pragma once

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// Whether the engine can tell equal values by their ciphertext.
bool allows_equality(const Column& column, bool deterministic);

// Both add to the catalog's problems.
void check_encryption(Catalog& catalog);
// For a routine that may be handed protected values.
void check_encryption(Catalog& catalog, const std::string& routine, std::string_view text);

}  // namespace trias::policy
