#include "policy/model/text.hpp"

#include <fmt/format.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>

namespace trias::policy {

std::string shown(std::string_view text) {
  constexpr std::size_t longest = 200;
  if (text.size() <= longest) return fmt::format("{:?}", text);
  std::size_t cut = longest;
  while (cut > 0 && U8_IS_TRAIL(text[cut])) --cut;
  return fmt::format("{:?}...", text.substr(0, cut));
}

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t next = 0; next < text.size();) {
    const std::size_t position = next;
    UChar32 c = 0;
    U8_NEXT(text.data(), next, text.size(), c);
    if (c < 0) return position;
  }
  return std::string_view::npos;
}

bool has_control_character(std::string_view text) {
  for (std::size_t next = 0; next < text.size();) {
    UChar32 c = 0;
    U8_NEXT(text.data(), next, text.size(), c);
    if (c < 0x20 || (c >= 0x7F && c < 0xA0)) return true;
  }
  return false;
}

bool has_false_space(std::string_view text) {
  constexpr std::array<std::string_view, 4> spaces = {"\u00A0", "\u200B", "\u202F", "\uFEFF"};
  return std::ranges::any_of(spaces, [&](auto space) { return text.contains(space); });
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace trias::policy
