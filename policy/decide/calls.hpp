// Which functions a statement may call. Each check throws a Refusal.
#pragma once

#include "policy/decide/plan.hpp"
#include "policy/sql/mentions.hpp"

namespace trias::policy {

// DDL can also name a function without calling it: for that, `by_any_name`.
void check_closed_functions(const Mentions& mentions, bool by_any_name);
void check_revealing_functions(const Mentions& mentions);
// Also notes in the plan what protected data the routines reach.
void check_callers(const Mentions& mentions, const Viewer& viewer, Plan& plan);

bool only_names_routines(Node statement);

}  // namespace trias::policy
