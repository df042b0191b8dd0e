#include "policy/sql/quote.hpp"

#include <fmt/format.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "policy/refusal.hpp"

namespace trias::policy {
namespace {

bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

// Decodes the character at `position` and steps past it.
std::uint32_t next_character(std::string_view text, std::size_t& position) {
  UChar32 c = 0;
  U8_NEXT(text.data(), position, text.size(), c);
  if (c < 0) throw Refusal("22021", "invalid byte sequence for encoding \"UTF8\"");
  if (c == 0) throw Refusal("22021", "invalid byte sequence for encoding \"UTF8\": 0x00");
  return c;
}

void append_doubling(std::string& out, char c, char quote) {
  out += c;
  if (c == quote) out += c;
}

std::string enclosed(std::string_view text, char quote) {
  std::string out(1, quote);
  for (const char c : text) append_doubling(out, c, quote);
  return out + quote;
}

struct Escaping {
  std::string_view prefix;
  char quote;
  std::string_view basic;   // the format of a character up to U+FFFF
  std::string_view beyond;  // and of any other
};

std::string escaped(std::string_view text, const Escaping& style) {
  std::string out(style.prefix);
  out += style.quote;
  for (std::size_t position = 0; position < text.size();) {
    const std::uint32_t c = next_character(text, position);
    if (c == '\\') {
      out += "\\\\";
    } else if (c < 0x80 && is_printable_ascii(static_cast<char>(c))) {
      append_doubling(out, static_cast<char>(c), style.quote);
    } else {
      fmt::format_to(std::back_inserter(out), fmt::runtime(c <= 0xFFFF ? style.basic : style.beyond), c);
    }
  }
  return out + style.quote;
}

}  // namespace

std::string quote_name(std::string_view name) {
  if (std::ranges::all_of(name, is_printable_ascii)) return enclosed(name, '"');
  return escaped(name, {"U&", '"', "\\{:04X}", "\\+{:06X}"});
}

std::string quote_literal(std::string_view text) {
  const auto needs_no_escape = [](char c) { return is_printable_ascii(c) && c != '\\'; };
  if (std::ranges::all_of(text, needs_no_escape)) return enclosed(text, '\'');
  return escaped(text, {"E", '\'', "\\u{:04X}", "\\U{:08X}"});
}

std::string display_name(std::string_view name) {
  const bool plain =
      !name.empty() && (name.front() < '0' || name.front() > '9') &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == std::string_view::npos;
  return plain ? std::string(name) : enclosed(name, '"');
}

}  // namespace trias::policy
