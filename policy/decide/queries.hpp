#pragma once

#include "policy/decide/decide.hpp"

namespace trias::policy {

// For a statement that reads or writes rows, in a protected database.
void decide_query(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context,
                  Plan& plan);

// Puts the relation in the plan's audit record.
void note_relation(const Relation& relation, Plan& plan);

}  // namespace trias::policy
