// DROP DATABASE (FORCE) fails at once on a session of the control role, even one on its way in or out.
#pragma once

#include <string>

namespace trias::proxy {

// While one exists, the control role opens no connection to its database.
class Absence {
 public:
  explicit Absence(std::string database);
  Absence(const Absence&) = delete;
  Absence& operator=(const Absence&) = delete;
  ~Absence();

  // These enclose the life of each control connection. The first gives false during an absence.
  static bool try_to_enter(const std::string& database);
  static void leave(const std::string& database);
  static bool is_visited(const std::string& database);

 private:
  std::string database_;
};

}  // namespace trias::proxy
