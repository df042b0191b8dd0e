#pragma once

#include <string>

namespace trias::proxy {

struct Finding {
  bool is_problem =
      true;  // or else a note: a risk that may have to be lived with, or what couldn't be checked
  std::string check;
  std::string object;
  std::string text;
  std::string fix;
  std::string database;  // empty if it concerns the whole engine
};

}  // namespace trias::proxy
