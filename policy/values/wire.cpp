#include "policy/values/wire.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <utility>

namespace trias::policy::values {

std::string_view type_name(std::uint32_t oid) {
  static constexpr std::pair<std::uint32_t, std::string_view> names[] = {
      {type_oid::text, "text"},
      {type_oid::varchar, "character varying"},
      {type_oid::bpchar, "character"},
      {type_oid::int2, "smallint"},
      {type_oid::int4, "integer"},
      {type_oid::int8, "bigint"},
      {type_oid::numeric, "numeric"},
      {type_oid::float4, "real"},
      {type_oid::float8, "double precision"},
      {type_oid::date, "date"},
      {type_oid::timestamp, "timestamp without time zone"},
      {type_oid::timestamptz, "timestamp with time zone"},
      {type_oid::boolean, "boolean"},
      {type_oid::bytea, "bytea"},
      {type_oid::uuid, "uuid"},
      {type_oid::json, "json"},
      {type_oid::jsonb, "jsonb"}};
  for (const auto& [each, name] : names) {
    if (each == oid) return name;
  }
  return {};
}

Refusal invalid_syntax(std::uint32_t oid, std::string_view text, std::string sqlstate) {
  const std::string_view name = oid == type_oid::timestamp ? "timestamp" : type_name(oid);
  return {std::move(sqlstate), fmt::format(R"(invalid input syntax for type {}: "{}")", name, text)};
}

Refusal damaged(std::uint32_t oid) {
  return {"XX001", fmt::format("an encrypted value is not a valid {}", type_name(oid)),
          "Restore the row from a backup, or overwrite the value."};
}

void require_size(std::string_view bytes, std::size_t size) {
  if (bytes.size() < size) throw Refusal("08P01", "insufficient data left in message");
  if (bytes.size() > size) throw Refusal("22P03", "incorrect binary data format");
}

bool is_text(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    UChar32 character = 0;
    U8_NEXT(bytes, at, bytes.size(), character);
    if (character <= 0) return false;
  }
  return true;
}

void require_text(std::string_view bytes) {
  if (!is_text(bytes)) throw Refusal("22021", R"(invalid byte sequence for encoding "UTF8")");
}

std::string_view without_leading_space(std::string_view text) {
  return {std::ranges::find_if_not(text, absl::ascii_isspace), text.end()};
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return without_leading_space(text);
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(),
                                std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace trias::policy::values
