// What the calls that look after the server itself need.
#pragma once

#include <mutex>

#include "proxy/cli/server_folder.hpp"
#include "proxy/observe/monitor.hpp"

namespace trias::proxy {

struct Operations {
  Monitor monitor;
  const ServerFolder folder;
  std::mutex backing_up;
};

}  // namespace trias::proxy
