#pragma once

#include <filesystem>

#include "proxy/cli/init.hpp"

namespace trias::proxy {

struct DemoOptions {
  std::filesystem::path folder;  // empty for a temporary one
  PortOptions ports;
};

// `trias demo`
void demo(const DemoOptions& options);

}  // namespace trias::proxy
