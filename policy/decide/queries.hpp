#pragma once

#include "policy/decide/decide.hpp"
#include "policy/watch/probes.hpp"

namespace trias::policy {

// For a statement that reads or writes rows, in a protected database.
void decide_query(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context,
                  const ProbeNeeds& probes, Plan& plan);

// Puts the relation in the plan's audit record.
void note_relation(const Relation& relation, Plan& plan);

}  // namespace trias::policy
