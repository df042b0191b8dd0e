// bytea, uuid and boolean: each is a family of its own, with no casts and no typmod.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include <boost/algorithm/hex.hpp>
#include <iterator>

#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy {

using namespace values;

namespace {

constexpr std::size_t uuid_size = 16;

void append_hex(std::string& out, std::string_view bytes) {
  const std::size_t start = out.size();
  out.resize(start + 2 * bytes.size());
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), out.data() + start);
}

void append_from_hex(std::string& out, std::string_view text) {
  const std::size_t start = out.size();
  out.resize(start + text.size() / 2);
  char* next = out.data() + start;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const int high = hex_value(text[at]);
    if (high < 0 && std::string_view(" \t\n\r").contains(text[at])) continue;
    const bool is_odd = ++at == text.size();
    const int low = is_odd ? -1 : hex_value(text[at]);
    if (high < 0 || low < 0) {
      out.resize(start);
      throw Refusal("22023", high >= 0 && is_odd ? "invalid hexadecimal data: odd number of digits"
                                                 : "invalid hexadecimal digit");
    }
    *next++ = static_cast<char>(high << 4 | low);
  }
  out.resize(next - out.data());
}

void append_from_escapes(std::string& out, std::string_view text) {
  const auto is_digit = [&](std::size_t at, char highest) { return text[at] >= '0' && text[at] <= highest; };
  while (!text.empty()) {
    if (!take(text, '\\') || text.starts_with('\\')) {
      out += text.front();
      text.remove_prefix(1);
    } else if (text.size() >= 3 && is_digit(0, '3') && is_digit(1, '7') && is_digit(2, '7')) {
      out += static_cast<char>((text[0] - '0') << 6 | (text[1] - '0') << 3 | (text[2] - '0'));
      text.remove_prefix(3);
    } else {
      throw Refusal("22P02", "invalid input syntax for type bytea");
    }
  }
}

std::string read_bytea(std::string_view value, Format format, std::uint32_t, const ValueStyle&) {
  if (format == Format::binary) return std::string(value);
  std::string bytes;
  append_from_bytea_text(bytes, value);
  return bytes;
}

void append_bytea(std::string& out, std::string_view bytes, ValueType, Format format,
                  const ValueStyle& style) {
  if (format == Format::binary) {
    out += bytes;
  } else if (!style.escapes_bytea) {
    append_bytea_text(out, bytes);
  } else {
    for (const char c : bytes) {
      if (absl::ascii_isprint(c)) {
        out.append(c == '\\' ? 2 : 1, c);
      } else {
        fmt::format_to(std::back_inserter(out), "\\{:03o}", static_cast<unsigned char>(c));
      }
    }
  }
}

std::string read_uuid(std::string_view value, Format format, std::uint32_t oid, const ValueStyle&) {
  if (format == Format::binary) {
    require_size(value, uuid_size);
    return std::string(value);
  }
  std::string_view rest = value;
  const bool is_braced = take(rest, '{');
  std::string bytes(uuid_size, '\0');
  for (std::size_t at = 0; at < uuid_size; ++at) {
    if (at > 0 && at % 2 == 0) take(rest, '-');
    if (rest.size() < 2 || hex_value(rest[0]) < 0 || hex_value(rest[1]) < 0) throw invalid_syntax(oid, value);
    bytes[at] = static_cast<char>(hex_value(rest[0]) << 4 | hex_value(rest[1]));
    rest.remove_prefix(2);
  }
  if (rest != (is_braced ? "}" : "")) throw invalid_syntax(oid, value);
  return bytes;
}

void append_uuid(std::string& out, std::string_view bytes, ValueType type, Format format, const ValueStyle&) {
  if (bytes.size() != uuid_size) throw damaged(type.oid);
  if (format == Format::binary) {
    out += bytes;
    return;
  }
  for (const std::size_t group : {4, 2, 2, 2, 6}) {
    append_hex(out, bytes.substr(0, group));
    bytes.remove_prefix(group);
    if (!bytes.empty()) out += '-';
  }
}

std::string read_boolean(std::string_view value, Format format, std::uint32_t oid, const ValueStyle&) {
  if (format == Format::binary) return binary<std::uint8_t>(from_client<std::uint8_t>(value) != 0);
  const absl::string_view word = absl::StripAsciiWhitespace({value.data(), value.size()});
  const auto begins = [&](const char* whole) { return absl::StartsWithIgnoreCase(whole, word); };
  const bool is_true = begins("true") || begins("yes") || begins("on") || begins("1");
  const bool is_false = begins("false") || begins("no") || begins("off") || begins("0");
  if (is_true == is_false) throw invalid_syntax(oid, value);
  return binary<std::uint8_t>(is_true);
}

void append_boolean(std::string& out, std::string_view bytes, ValueType type, Format format,
                    const ValueStyle&) {
  const auto value = from_plaintext<std::uint8_t>(bytes, type.oid);
  if (value > 1) throw damaged(type.oid);
  out += format == Format::binary ? bytes[0] : "ft"[value];
}

std::string assign(Typed&& value, ValueType, const ValueStyle&) { return std::move(value.bytes); }
std::optional<std::string> match(Typed&& value, ValueType, const ValueStyle&) {
  return std::move(value.bytes);
}

}  // namespace

const Family values::byte_strings = {read_bytea, assign, match, append_bytea};
const Family values::uuids = {read_uuid, assign, match, append_uuid};
const Family values::booleans = {read_boolean, assign, match, append_boolean};

void append_from_bytea_text(std::string& out, std::string_view text) {
  if (text.starts_with("\\x")) {
    append_from_hex(out, text.substr(2));
  } else {
    append_from_escapes(out, text);
  }
}

void append_bytea_text(std::string& out, std::string_view bytes) {
  out += "\\x";
  append_hex(out, bytes);
}

}  // namespace trias::policy
