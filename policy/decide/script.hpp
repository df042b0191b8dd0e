// Finds, without running it, what in a migration script needs approval.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/decide/decide.hpp"

namespace trias::policy {

struct ScriptNeed {
  int line = 0;
  std::string concern;
  std::string digest;
  std::string sql;
  bool approved = false;
};

// For a script, an ambiguous name is taken to mean the protected relation.
Schemas protected_schemas(const Catalog& catalog);

// Takes what psql would: lines that start with a backslash, and COPY's data, are passed over.
// Throws PolicyError, with the line, for a syntax error.
std::vector<ScriptNeed> script_needs(std::string_view script, const Context& context);

}  // namespace trias::policy
