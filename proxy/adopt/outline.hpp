// What an adoption or a release would do.
#pragma once

#include <string>
#include <vector>

namespace trias::proxy {

struct Outline {
  struct Change {
    std::string object;  // for the audit log
    std::string text;
  };
  std::vector<Change> changes;
  std::vector<std::string> notes;
  std::vector<std::string> obstacles;  // each with its way forward
};

}  // namespace trias::proxy
