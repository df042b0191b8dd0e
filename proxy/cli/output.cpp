#include "proxy/cli/output.hpp"

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/json/serialize.hpp>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace trias::proxy {
namespace {

namespace json = boost::json;
using Cells = std::vector<std::vector<std::string>>;

constexpr std::uint32_t unseen_categories = U_GC_CC_MASK | U_GC_CF_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK;
// A longer cell pushes the rest of its own line aside, and no other.
constexpr std::size_t widest_column = 80;

std::string escape_except(std::string_view text, std::u32string_view kept) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string out;
  for (std::size_t position = 0; position < text.size();) {
    const std::size_t start = position;
    UChar32 c = 0;
    U8_NEXT(text.data(), position, text.size(), c);
    const std::string_view bytes = text.substr(start, position - start);
    if (c < 0) {
      for (const unsigned char byte : bytes) out += fmt::format("\\x{:02x}", byte);
    } else if ((U_GET_GC_MASK(c) & unseen_categories) != 0 && !kept.contains(c)) {
      out += fmt::format("\\u{{{:x}}}", c);
    } else {
      out += bytes;
    }
  }
  return out;
}

std::string cell_of(const json::value& value) {
  if (value.is_string()) return visible(value.get_string());
  if (!value.is_array()) return json::serialize(value);
  std::string cell;
  for (const json::value& item : value.get_array()) cell += (cell.empty() ? "" : ", ") + cell_of(item);
  return cell;
}

Cells cells_of(const json::array& rows, const std::vector<std::string>& columns) {
  Cells cells;
  for (const json::value& row : rows) {
    std::vector<std::string>& line = cells.emplace_back();
    for (const std::string& column : columns) {
      const json::value* value = row.as_object().if_contains(column);
      line.push_back(value != nullptr ? cell_of(*value) : "");
    }
  }
  return cells;
}

std::string as_table(const Cells& cells, std::vector<std::size_t>& widths) {
  for (const auto& line : cells) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      if (line[i].size() <= widest_column) widths[i] = std::max(widths[i], line[i].size());
    }
  }
  std::string text;
  for (const auto& line : cells) {
    for (std::size_t i = 0; i + 1 < line.size(); ++i) text += fmt::format("{:<{}}  ", line[i], widths[i]);
    text += line.back() + "\n";
  }
  return text;
}

std::string csv_field(std::string text) {
  // A spreadsheet would take these for the start of a formula.
  if (text.find_first_of("=+-@") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

std::string as_csv(Cells cells) {
  std::string text;
  for (auto& line : cells) {
    std::transform(line.begin(), line.end(), line.begin(), csv_field);
    text += fmt::format("{}\n", fmt::join(line, ","));
  }
  return text;
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "can't write the output");
  }
}

std::string visible(std::string_view text) { return escape_except(text, U""); }

std::string visible_lines(std::string_view text, std::string_view indent) {
  return boost::replace_all_copy(escape_except(text, U"\n\t"), "\n", "\n" + std::string(indent));
}

std::string describe_sentences(std::string_view title, const boost::json::value& sentences) {
  std::string text;
  for (const boost::json::value& sentence : sentences.as_array())
    text += "  " + visible(sentence.as_string()) + "\n";
  return text.empty() ? text : fmt::format("{}:\n{}", title, text);
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@";
  if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) return std::string(text);
  return "'" + boost::replace_all_copy(std::string(text), "'", "'\\''") + "'";
}

std::string Listing::add(const json::array& rows) {
  if (format_ == Format::json) {
    std::string text;
    for (const json::value& row : rows) text += json::serialize(row) + "\n";
    return text;
  }
  Cells cells = cells_of(rows, columns_);
  if (widths_.empty()) cells.insert(cells.begin(), columns_);
  widths_.resize(columns_.size());
  return format_ == Format::table ? as_table(cells, widths_) : as_csv(std::move(cells));
}

std::string listing(const json::array& rows, const std::vector<std::string>& columns, Format format) {
  return Listing(columns, format).add(rows);
}

}  // namespace trias::proxy
