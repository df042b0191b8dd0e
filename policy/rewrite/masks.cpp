#include "policy/rewrite/masks.hpp"

#include <fmt/core.h>

#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

using Kind = Mask::Kind;

bool is_string(const Column& column) { return column.category == 'S'; }
bool is_integer(const Column& column) { return is_one_of(column.type_name, {"int2", "int4", "int8"}); }

// Empty for a type that has no neutral value.
std::string_view redacted_text(const Column& column) {
  const std::string_view type = column.type_name;
  if (is_string(column) || type == "bytea") return "XXXX";
  if (column.category == 'A') return "{}";
  if (is_integer(column) || is_one_of(type, {"numeric", "float4", "float8", "money", "interval"})) return "0";
  if (type == "bool") return "false";
  if (is_one_of(type, {"date", "timestamp", "timestamptz"})) return "1970-01-01 00:00:00+00";
  if (is_one_of(type, {"time", "timetz"})) return "00:00:00+00";
  if (type == "uuid") return "00000000-0000-0000-0000-000000000000";
  if (is_one_of(type, {"json", "jsonb"})) return "{}";
  if (is_one_of(type, {"inet", "cidr"})) return "0.0.0.0";
  return {};
}

std::string keep_sql(const Mask& mask, const std::string& text) {
  const std::string kept =
      mask.kind == Kind::keep_first
          ? fmt::format("pg_catalog.textcat(pg_catalog.left({}, {}), '****')", text, mask.keep)
          : fmt::format("pg_catalog.textcat('****', pg_catalog.right({}, {}))", text, mask.keep);
  return fmt::format("CASE WHEN pg_catalog.length({}) OPERATOR(pg_catalog.<=) {} THEN '****' ELSE {} END",
                     text, mask.keep, kept);
}

// The domain starts at the last @. Anything else is no address, and none of it is shown.
std::string email_sql(const std::string& text) {
  return fmt::format(
      "CASE WHEN pg_catalog.textregexne({0} COLLATE pg_catalog.\"C\", '^.+@[^@[:space:]]+$') THEN '****' "
      "ELSE pg_catalog.textcat(pg_catalog.textcat(pg_catalog.left({0}, 1), '***'), "
      "pg_catalog.substring({0} COLLATE pg_catalog.\"C\", '@[^@]*$') COLLATE pg_catalog.\"default\") END",
      text);
}

// In UTC: a client that could move the new year could find the day.
std::string year_sql(const Column& column, std::string_view raw) {
  if (column.type_name == "timestamptz") {
    return fmt::format("pg_catalog.date_trunc('year', CAST({} AS pg_catalog.timestamptz), 'UTC')", raw);
  }
  return fmt::format("pg_catalog.date_trunc('year', CAST({} AS pg_catalog.timestamp))", raw);
}

std::string hash_sql(const Column& column, std::string_view raw, const std::string& text) {
  if (column.type_name == "bytea") return fmt::format("trias.trias_pseudonym({})", raw);
  const std::string hex =
      fmt::format("pg_catalog.encode(trias.trias_pseudonym(pg_catalog.convert_to({}, 'UTF8')), 'hex')", text);
  if (!is_integer(column)) return fmt::format("pg_catalog.left({}, 32)", hex);
  const int bits = column.type_name == "int8" ? 63 : column.type_name == "int4" ? 31 : 15;
  return fmt::format("CAST(CAST(pg_catalog.textcat('x', {}) AS bit({})) AS pg_catalog.int8)", hex, bits);
}

std::string mask_sql(const Mask& mask, const Column& column, std::string_view raw) {
  const std::string text = fmt::format("CAST({} AS pg_catalog.text)", raw);
  switch (mask.kind) {
    case Kind::redact:
      return quote_literal(redacted_text(column));
    case Kind::value:
      return quote_literal(mask.value);
    case Kind::keep_first:
    case Kind::keep_last:
      return keep_sql(mask, text);
    case Kind::email:
      return email_sql(text);
    case Kind::year:
      return year_sql(column, raw);
    case Kind::hash:
      return hash_sql(column, raw, text);
    case Kind::nullify:
      break;
  }
  return "NULL";
}

}  // namespace

std::string mask_misfit(const Mask& mask, const Column& column) {
  switch (mask.kind) {
    case Kind::redact:
      return redacted_text(column).empty() ? "redact has no value for this type: use {value: V} or nullify."
                                           : "";
    case Kind::keep_first:
    case Kind::keep_last:
    case Kind::email:
      return is_string(column) ? "" : "keep_first, keep_last and email need a string type.";
    case Kind::year:
      return is_one_of(column.type_name, {"date", "timestamp", "timestamptz"})
                 ? ""
                 : "year needs a date or a timestamp.";
    case Kind::hash:
      return is_string(column) || is_integer(column) || is_one_of(column.type_name, {"uuid", "bytea"})
                 ? ""
                 : "hash needs a string, an integer, a uuid or a bytea.";
    case Kind::value:
    case Kind::nullify:
      break;
  }
  return {};
}

bool depends_on_value(const Mask& mask) {
  return mask.kind != Kind::redact && mask.kind != Kind::nullify && mask.kind != Kind::value;
}

std::string seen_value_sql(Sight sight, const Column& column, std::string_view raw) {
  if (sight == Sight::plain) return std::string(raw);
  const std::string value =
      sight == Sight::masked ? mask_sql(column.rule->mask.value(), column, raw) : "NULL";
  return fmt::format("CAST({} AS {})", value, column.type);
}

}  // namespace trias::policy
