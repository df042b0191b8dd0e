// How conversions stay out of clients' way, and keep values out of the engine's log.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "proxy/engine/control_connection.hpp"

namespace trias::proxy::convert {

using Settings = std::vector<std::pair<std::string, std::string>>;

// Gives up on a lock well before a client's deadlock check, and makes autovacuum give way at once.
const Settings& courteous_settings();

// Runs `work` under the settings, in or outside a transaction, and then puts back the earlier ones.
void with_settings(ControlConnection& connection, const Settings& settings,
                   const std::function<void()>& work);

// Commits, or rolls back if `work` throws.
void in_transaction(ControlConnection& connection, const std::string& begin,
                    const std::function<void()>& work);

// Inside a transaction: runs `work` and rolls it back, with the locks that it took.
void as_trial(ControlConnection& connection, const std::function<void()>& work);

// Whether the error means only that a client was in the way.
bool gave_way(const EngineError& error);

// Whether the error is what a client's renaming or dropping a relation would cause.
bool names_nothing(const EngineError& error);

// Tries `work` again while clients are in its way, for some seconds.
void with_retries(const std::function<void()>& work);

}  // namespace trias::proxy::convert
