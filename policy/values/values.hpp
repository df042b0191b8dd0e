// Between what clients send and receive, and the plaintext format inside a sealed value.
//
// Every result is exactly PostgreSQL 15's. Input that PostgreSQL rejects throws its own error as a Refusal,
// which may quote the value; input that it takes but that can't be read exactly here throws 0A000.
// All text is UTF-8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trias::policy {

namespace type_oid {
inline constexpr std::uint32_t boolean = 16, bytea = 17, int8 = 20, int2 = 21, int4 = 23, text = 25,
                               json = 114, float4 = 700, float8 = 701, unknown = 705, bpchar = 1042,
                               varchar = 1043, date = 1082, timestamp = 1114, timestamptz = 1184,
                               numeric = 1700, uuid = 2950, jsonb = 3802;
}

struct ValueType {
  std::uint32_t oid = 0;
  std::int32_t typmod = -1;  // as in pg_attribute
};

enum class Format : std::uint8_t { text, binary };

// The session's settings, spelled as the engine reports them.
struct ValueStyle {
  std::string date_style = "ISO, MDY";
  std::string time_zone = "UTC";
  bool escapes_bytea = false;  // bytea_output = escape
  int extra_float_digits = 1;
};

bool can_be_sealed(std::uint32_t oid);

// Whether SQL equality is equality of plaintext bytes. It isn't for floats, json, jsonb, numeric without
// a scale, or bpchar without a length.
bool has_exact_equality(ValueType type);
// The same, between two columns.
bool are_joinable(ValueType left, ValueType right);

// `source` is the type that the client gave the value, or 0 if it gave none. It is converted by PostgreSQL's
// assignment cast, and 42804 is thrown where there is none.
std::string plaintext_to_store(std::string_view value, Format format, std::uint32_t source, ValueType target,
                               const ValueStyle& style);

// The same for an explicit cast, which cuts a string to its length.
std::string plaintext_of_cast(std::string_view value, Format format, std::uint32_t source, ValueType target,
                              const ValueStyle& style);

// For `column = value`: nothing is rounded or cut short. Nothing if no value of the column can equal it.
// Throws 42883 where PostgreSQL has no such operator, and 0A000 where several plaintexts could equal it.
std::optional<std::string> plaintext_to_compare(std::string_view value, Format format, std::uint32_t source,
                                                ValueType target, const ValueStyle& style);

// Appends the value as PostgreSQL would send it. Throws XX001 for plaintext that doesn't fit the type.
void append_value(std::string& out, std::string_view plaintext, ValueType type, Format format,
                  const ValueStyle& style);

// From bytea's text, in the hex or the escape form, to bytes.
void append_from_bytea_text(std::string& out, std::string_view text);
// From bytes to the hex form, \x included.
void append_bytea_text(std::string& out, std::string_view bytes);

}  // namespace trias::policy
