// The types come in families. Casts and comparisons between two types stay within one, but for casts to text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policy/values/values.hpp"

namespace trias::policy::values {

// A value of some type before any typmod is applied, in the plaintext format.
struct Typed {
  std::string bytes;
  std::uint32_t oid = 0;
};

struct Family {
  // From a client's value, whose encoding is already checked if its format is text.
  std::string (*read)(std::string_view value, Format format, std::uint32_t oid, const ValueStyle& style);
  // The assignment cast and the typmod.
  std::string (*assign)(Typed&& value, ValueType target, const ValueStyle& style);
  // The one plaintext of `column` that equals the value. The column has exact equality.
  std::optional<std::string> (*match)(Typed&& value, ValueType column, const ValueStyle& style);
  void (*append)(std::string& out, std::string_view plaintext, ValueType type, Format format,
                 const ValueStyle& style);
};

extern const Family strings, numbers, datetimes, documents, booleans, byte_strings, uuids;

// Null for a type that can't be sealed.
const Family* family_of(std::uint32_t oid);

inline bool is_integer(std::uint32_t oid) {
  return oid == type_oid::int2 || oid == type_oid::int4 || oid == type_oid::int8;
}

// Of an integer type.
inline int bits_of(std::uint32_t oid) { return oid == type_oid::int2 ? 16 : oid == type_oid::int4 ? 32 : 64; }

// The text of a string's first `count` characters, or all of it.
std::string_view first_characters(std::string_view text, std::size_t count);
std::size_t count_characters(std::string_view text);
std::string_view without_padding(std::string_view text);

// January 1 of a date's or a timestamp's year, in UTC.
std::string start_of_year(std::string_view plaintext, std::uint32_t oid);

}  // namespace trias::policy::values
