// The server's own log, on standard output. Unlike the audit log it names no statement and no value.
#pragma once

#include "proxy/control/settings.hpp"

namespace trias::proxy {

// May be called while other threads log.
void configure_logging(const Logging& logging);

}  // namespace trias::proxy
