#pragma once

#include "policy/sql/lexer.hpp"

namespace trias::fuzz {

// Whether PostgreSQL's own scanner splits the text at the same places, with its comments and without.
bool agrees_with_postgres(const policy::Tokens& tokens);

}  // namespace trias::fuzz
