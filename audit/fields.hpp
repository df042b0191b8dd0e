// Writes the members of an audit line's JSON object. Each member is preceded by a comma.
#pragma once

#include <cstddef>
#include <string>

#include "audit/log.hpp"

namespace trias::audit {

inline constexpr std::size_t max_statement_bytes = 8 << 10;
inline constexpr std::size_t max_text_bytes = 1 << 10;  // of any other field, and of each object's name

// The present time comes first.
void append_intent(std::string& line, const Intent& intent);
void append_result(std::string& line, const Result& result);

}  // namespace trias::audit
