// Lets a condition on an opened column use an index on the sealed one.
//
// The planner is shown a twin of each such index, which seems to be on the opened values and to have the
// declared type's operators. The two have the same order, so all that it infers holds. In the finished plan
// those operators give way to ours, which compare a sealed value in the index with a plain one.
#pragma once

#include "storage/extension/module/postgres.hpp"

namespace trias::extension {

// The one form that every cast of `sealed` takes, so that the planner finds them equal. It bears the declared
// typmod. Null if the value is not of a sealed type.
Node* opened(Node* sealed);
void install_planner_hooks();

}  // namespace trias::extension
