// Runs an SQL function that computes on sealed columns. PostgreSQL would analyse its text with the sealed
// types first, when it calls or inlines it, and no hook comes before that.
#pragma once

namespace trias::extension {

void install_call_hooks();

}  // namespace trias::extension
