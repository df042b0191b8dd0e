#pragma once

#include "policy/decide/decide.hpp"

namespace trias::policy {

// The security and audit administrators read no table and run nobody's code. Their sessions' search path is
// pg_catalog, and stays so. Throws a Refusal for all that would go further.
void check_overseer(Node statement, const Mentions& mentions, const Context& context);

}  // namespace trias::policy
