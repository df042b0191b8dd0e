#pragma once

#include <string>

namespace trias::proxy {

struct ConversionStatus {
  bool is_running = false;
  std::string columns;  // that are being converted
  int percent = 0;
  bool is_blocked = false;  // by a client's open transaction
  std::string failure;      // it keeps trying nonetheless
};

}  // namespace trias::proxy
