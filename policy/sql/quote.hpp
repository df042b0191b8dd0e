// Writes names and values into SQL. Input is UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace trias::policy {

// Both give pure ASCII that means the same under every client encoding and standard_conforming_strings:
// "name", or U&"..." when it has other characters; 'text', or E'...' when it has those or a backslash.
// A NUL or invalid UTF-8 throws a Refusal (22021).
std::string quote_name(std::string_view name);
std::string quote_literal(std::string_view text);

// For messages: the name as it is when it's a plain lower-case identifier, or else in double quotes.
std::string display_name(std::string_view name);

}  // namespace trias::policy
