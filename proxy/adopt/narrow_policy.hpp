#pragma once

#include <string>

namespace trias::proxy {

// A valid policy's text without the tables and routines of one database. Its comments are lost.
std::string policy_without(const std::string& text, const std::string& database, bool is_default);

}  // namespace trias::proxy
