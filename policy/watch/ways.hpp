// The indirect ways to a watched table: views, routines, triggers and cascades.
#pragma once

#include "policy/sql/node.hpp"
#include "policy/watch/watchlist.hpp"

namespace trias::policy {

// Gives each view its sources.
void follow_views(Watchlist& list);
// Fills in on_use, on_write and dynamic, from the parts of the engine's description.
void follow_code(Watchlist& list, Node routines, Node links);

}  // namespace trias::policy
