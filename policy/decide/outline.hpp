#pragma once

#include <string>

#include "policy/decide/plan.hpp"
#include "policy/sql/mentions.hpp"

namespace trias::policy {

Outline outline_of(const Tokens& tokens, const Mentions& mentions);

// The same whatever the statement's spacing, comments and letter case.
std::string statement_digest(const Tokens& tokens);

// Two statements with one key have one parse tree, but for its constants.
void append_reuse_key(std::string& key, const Tokens& tokens);

}  // namespace trias::policy
