// What the families of types share: big-endian numbers, UTF-8, and PostgreSQL's common errors.
#pragma once

#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <string>
#include <string_view>

#include "policy/refusal.hpp"
#include "policy/values/values.hpp"

namespace trias::policy::values {

// The length or precision in a typmod is stored this much too high.
inline constexpr std::int32_t typmod_bias = 4;

// Empty for a type that can't be sealed.
std::string_view type_name(std::uint32_t oid);

Refusal invalid_syntax(std::uint32_t oid, std::string_view text, std::string sqlstate = "22P02");
Refusal damaged(std::uint32_t oid);

// For a value in the binary format.
void require_size(std::string_view bytes, std::size_t size);
// NUL doesn't count as text.
bool is_text(std::string_view bytes);
void require_text(std::string_view bytes);

// The value of a hexadecimal digit, or -1.
inline int hex_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  const int lower = c | 0x20;
  return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

std::string_view without_leading_space(std::string_view text);
std::string_view trimmed(std::string_view text);

// These three remove from `text` what they match.
inline bool take(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}
std::string_view take_digits(std::string_view& text);
// An optional + or -. True for a minus.
inline bool take_sign(std::string_view& text) { return !take(text, '+') && take(text, '-'); }

template <class T>
T load(std::string_view bytes, std::size_t at = 0) {
  return boost::endian::endian_load<T, sizeof(T), boost::endian::order::big>(
      reinterpret_cast<const unsigned char*>(bytes.data() + at));
}

template <class T>
void store(char* at, T value) {
  boost::endian::endian_store<T, sizeof(T), boost::endian::order::big>(reinterpret_cast<unsigned char*>(at),
                                                                       value);
}

template <class T>
void append_binary(std::string& out, T value) {
  char bytes[sizeof(T)];
  store(bytes, value);
  out.append(bytes, sizeof(T));
}

template <class T>
std::string binary(T value) {
  std::string bytes;
  append_binary(bytes, value);
  return bytes;
}

template <class T>
T from_client(std::string_view bytes) {
  require_size(bytes, sizeof(T));
  return load<T>(bytes);
}

template <class T>
T from_plaintext(std::string_view plaintext, std::uint32_t oid) {
  if (plaintext.size() != sizeof(T)) throw damaged(oid);
  return load<T>(plaintext);
}

}  // namespace trias::policy::values
