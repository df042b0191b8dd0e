#pragma once

#include "proxy/control/governor.hpp"
#include "proxy/session/front_door.hpp"

namespace trias::proxy {

// Serves each client that logs in, under the governor's policy.
FrontDoorHandlers session_handlers(Governor& governor);

}  // namespace trias::proxy
