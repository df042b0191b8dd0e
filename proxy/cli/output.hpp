// Shows other people's text so that it stays text: in a terminal, a shell or a spreadsheet.
#pragma once

#include <boost/json/array.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trias::proxy {

// Writes to standard output and flushes. Throws if that fails.
void print(std::string_view text);

// Escapes invalid UTF-8 and the characters that move the cursor, reorder text or can't be seen.
std::string visible(std::string_view text);
// The same, but keeps lines and tabs, and puts `indent` before each line after the first.
std::string visible_lines(std::string_view text, std::string_view indent);
std::string shell_word(std::string_view text);

enum class Format : std::uint8_t { table, json, csv };

// `rows` holds objects whose members are strings, numbers or booleans. A missing member shows as empty.
std::string listing(const boost::json::array& rows, const std::vector<std::string>& columns, Format format);

}  // namespace trias::proxy
