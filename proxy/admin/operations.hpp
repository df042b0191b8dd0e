// What the calls that look after the server itself need.
#pragma once

#include "proxy/observe/monitor.hpp"

namespace trias::proxy {

struct Operations {
  Monitor monitor;
};

}  // namespace trias::proxy
