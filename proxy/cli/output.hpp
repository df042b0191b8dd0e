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
// A list of texts under a title, or nothing if it is empty.
std::string describe_sentences(std::string_view title, const boost::json::value& sentences);
std::string shell_word(std::string_view text);

enum class Format : std::uint8_t { table, json, csv };

// `rows` holds objects whose members are strings, numbers, booleans or lists of them. A missing member shows
// as empty.
std::string listing(const boost::json::array& rows, const std::vector<std::string>& columns, Format format);

// The same, for rows that come a few at a time. The headings come with the first, even if they are none.
class Listing {
 public:
  Listing(std::vector<std::string> columns, Format format) : columns_(std::move(columns)), format_(format) {}
  std::string add(const boost::json::array& rows);

 private:
  std::vector<std::string> columns_;
  Format format_;
  std::vector<std::size_t> widths_;
};

}  // namespace trias::proxy
