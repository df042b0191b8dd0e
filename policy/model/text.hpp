// Checks on text from a policy's author, and how messages show it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace trias::policy {

// In double quotes, with anything unprintable escaped, and cut short if it is very long.
std::string shown(std::string_view text);

// The offset of the first byte that isn't part of valid UTF-8, or npos.
std::size_t find_invalid_utf8(std::string_view text);

// Whether valid UTF-8 holds a C0 or C1 control character, tabs and line breaks among them.
bool has_control_character(std::string_view text);

// Whether it holds a no-break or zero-width space, as text pasted from a web page may. To YAML and to SQL
// those are letters.
bool has_false_space(std::string_view text);

// Without ASCII space, tab, CR and LF at either end.
std::string_view trimmed(std::string_view text);

}  // namespace trias::policy
