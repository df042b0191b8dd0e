// What rules out encrypting a column as the policy says.
#pragma once

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// Whether the engine can tell equal values by their ciphertext.
bool allows_equality(const Column& column, bool deterministic);

// Whoever runs the engine can copy ciphertext into any table, so a sealed column with no rule is opened only
// if an applied policy took its rule away. These are the approvals that such a policy is stored with.
NameSet decryption_approvals(const Catalog& in_force, const Catalog& proposed);
// Gives the relations with any other such column a fault. Tables come first, so that views inherit theirs.
void mark_strays(Catalog& catalog, const NameSet& approvals, bool in_views);

// These add to the catalog's problems.
void check_encryption(Catalog& catalog);
// For the routine of a trigger on the table, which has these transition tables.
void check_trigger(Catalog& catalog, const Relation& table, const std::vector<std::string>& transitions,
                   const std::string& trigger, std::string_view text);
// For a routine that may be handed protected values.
void check_encryption(Catalog& catalog, const std::string& routine, std::string_view text);

}  // namespace trias::policy
