// text, varchar and char.
#include <fmt/core.h>
#include <unicode/utf8.h>

#include <algorithm>

#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy::values {

std::string_view first_characters(std::string_view text, std::size_t count) {
  if (text.size() <= count) return text;
  const auto starts_one_too_many = [&](char c) { return !U8_IS_TRAIL(c) && count-- == 0; };
  return {text.begin(), std::ranges::find_if(text, starts_one_too_many)};
}

std::size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return !U8_IS_TRAIL(c); });
}

std::string_view without_padding(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

namespace {

bool has_length(ValueType type) { return type.oid != type_oid::text && type.typmod >= typmod_bias; }
bool is_padded(ValueType type) { return type.oid == type_oid::bpchar && has_length(type); }

// How many of the text's bytes the type has room for.
std::size_t room(std::string_view text, ValueType type) {
  return has_length(type) ? first_characters(text, type.typmod - typmod_bias).size() : text.size();
}

void drop_padding(std::string& text) { text.resize(without_padding(text).size()); }

std::string read_string(std::string_view value, Format format, std::uint32_t, const ValueStyle&) {
  if (format == Format::binary) require_text(value);
  return std::string(value);
}

std::string assign_string(Typed&& value, ValueType target, const ValueStyle&) {
  std::string& text = value.bytes;
  if (is_padded(target) || (value.oid == type_oid::bpchar && target.oid != type_oid::bpchar)) {
    drop_padding(text);
  }
  const std::size_t kept = room(text, target);
  if (without_padding(text).size() > kept) {
    throw Refusal("22001", fmt::format("value too long for type {}({})", type_name(target.oid),
                                       target.typmod - typmod_bias));
  }
  text.resize(kept);
  return std::move(text);
}

std::optional<std::string> match_string(Typed&& value, ValueType column, const ValueStyle&) {
  if (value.oid == type_oid::bpchar && column.oid == type_oid::varchar) {
    throw unsupported(
        "an encrypted varchar column can't be compared with a char, which ignores trailing spaces",
        "Send the value as text or varchar.");
  }
  std::string& text = value.bytes;
  if (value.oid == type_oid::bpchar || (is_padded(column) && value.oid == type_oid::varchar))
    drop_padding(text);
  if (room(text, column) < text.size() || (is_padded(column) && text.ends_with(' '))) return std::nullopt;
  return std::move(text);
}

void append_string(std::string& out, std::string_view plaintext, ValueType type, Format, const ValueStyle&) {
  if (!is_text(plaintext) || room(plaintext, type) < plaintext.size()) throw damaged(type.oid);
  out += plaintext;
  if (is_padded(type)) out.append(type.typmod - typmod_bias - count_characters(plaintext), ' ');
}

}  // namespace

const Family strings = {read_string, assign_string, match_string, append_string};

}  // namespace trias::policy::values
