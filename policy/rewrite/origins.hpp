// The engine says which table's column a result is, unless it is an expression, as a mask is. Drivers need to
// know, to describe the result and to update through it.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "policy/rewrite/rewrite.hpp"

namespace trias::policy {

struct Origin {
  std::uint32_t relation = 0;
  int column = 0;
};
// By the result's name.
using Origins = std::map<std::string, Origin, std::less<>>;

// Of the statement's results that the client wrote as columns, and the rewrite makes expressions.
Origins find_origins(const Rewrite& rewrite, Node statement);

}  // namespace trias::policy
