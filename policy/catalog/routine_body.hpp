// Judges the body of a routine or a DO block.
#pragma once

#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

struct RoutineBody {
  RoutineBody(std::string_view language, std::string_view text);

  // Why it needs approval in this database, to follow the routine's name; empty if it needs none.
  std::string concern(const Catalog& catalog, const Builtins& builtins) const;

  Mentions mentions;
  std::string obscurity;  // why its text doesn't show all that it does
  std::string command;    // the first one that writes
};

// Why calling this function takes approval; empty if it doesn't.
std::string call_concern(std::string_view function, const Catalog& catalog, const Builtins& builtins);
// The same for reading this relation.
std::string read_concern(std::string_view relation, const Catalog& catalog);

}  // namespace trias::policy
