#pragma once

#include "proxy/control/governor.hpp"
#include "proxy/pool/pool.hpp"
#include "proxy/session/front_door.hpp"

namespace trias::proxy {

// Serves each client that logs in, under the governor's policy.
FrontDoorHandlers session_handlers(Governor& governor, Pool& pool);

}  // namespace trias::proxy
