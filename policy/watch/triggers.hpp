// The triggers by which a fine-grained rule learns of changed rows, whatever changed them.
#pragma once

#include "policy/watch/watchlist.hpp"

namespace trias::policy {

// Whether the table has the trigger that the rule needs, or it needs none.
bool is_served(const Watch& watch, const WatchedRelation& table);

// Makes the triggers that the list lacks, and drops all others. Empty if `installed`, the names of their
// functions, shows nothing to do.
std::string watch_triggers_script(const Watchlist& list, const NameSet& installed);
std::string_view installed_triggers_query();

}  // namespace trias::policy
