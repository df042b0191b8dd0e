#pragma once

#include "policy/decide/decide.hpp"

namespace trias::policy {

// Refuses what Citus's workers couldn't hold to the policy. Call it once the plan lists its relations.
void check_citus(const Tokens& tokens, const Mentions& mentions, const Context& context, Plan& plan);

}  // namespace trias::policy
