// Which functions a statement may call. Each check throws a Refusal.
#pragma once

#include "policy/rewrite/viewer.hpp"
#include "policy/sql/mentions.hpp"

namespace trias::policy {

// DDL can also name a function without calling it: for that, `by_any_name`.
void check_closed_functions(const Mentions& mentions, bool by_any_name);
void check_revealing_functions(const Mentions& mentions);
// Returns whether a routine that reads protected data is called.
bool check_callers(const Mentions& mentions, const Viewer& viewer);

bool only_names_routines(Node statement);

}  // namespace trias::policy
