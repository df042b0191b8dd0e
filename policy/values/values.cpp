#include "policy/values/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "policy/values/decimal.hpp"
#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy {

using namespace values;

const Family* values::family_of(std::uint32_t oid) {
  using namespace type_oid;
  if (oid == text || oid == varchar || oid == bpchar) return &strings;
  if (is_integer(oid) || oid == numeric || oid == float4 || oid == float8) return &numbers;
  if (oid == date || oid == timestamp || oid == timestamptz) return &datetimes;
  if (oid == type_oid::json || oid == jsonb) return &documents;
  if (oid == boolean) return &booleans;
  if (oid == bytea) return &byte_strings;
  return oid == uuid ? &uuids : nullptr;
}

namespace {

const Family& column_family(ValueType column) {
  const Family* family = family_of(column.oid);
  if (family == nullptr) throw std::invalid_argument(fmt::format("type {} can't be sealed", column.oid));
  return *family;
}

bool is_untyped(std::uint32_t source) { return source == 0 || source == type_oid::unknown; }

const Family& source_family(std::uint32_t source, ValueType column) {
  const Family* family = family_of(source);
  if (family != nullptr) return *family;
  throw unsupported(
      fmt::format("a value of the type with OID {} can't be used with an encrypted column", source),
      fmt::format("Send it as {}, or with no type.", type_name(column.oid)));
}

Typed read(const Family& family, std::string_view value, Format format, std::uint32_t oid,
           const ValueStyle& style) {
  if (format == Format::text) require_text(value);
  return {family.read(value, format, oid, style), oid};
}

Typed cast_to_text(const Family& family, const Typed& value, const ValueStyle& style) {
  Typed text{{}, type_oid::text};
  family.append(text.bytes, value.bytes, {value.oid}, Format::text, style);
  if (value.oid == type_oid::boolean) text.bytes = text.bytes == "t" ? "true" : "false";
  return text;
}

}  // namespace

bool can_be_sealed(std::uint32_t oid) { return family_of(oid) != nullptr; }

bool has_exact_equality(ValueType type) {
  if (type.oid == type_oid::numeric || type.oid == type_oid::bpchar) return type.typmod >= typmod_bias;
  return can_be_sealed(type.oid) && family_of(type.oid) != &documents && type.oid != type_oid::float4 &&
         type.oid != type_oid::float8;
}

bool are_joinable(ValueType left, ValueType right) {
  if (!has_exact_equality(left) || !has_exact_equality(right)) return false;
  if (left.oid == type_oid::numeric && right.oid == type_oid::numeric) {
    return std::max(scale_of(left.typmod), 0) == std::max(scale_of(right.typmod), 0);
  }
  if (left.oid == right.oid || (is_integer(left.oid) && is_integer(right.oid))) return true;
  // Against a char(n), a varchar's trailing spaces don't count, but a text's do.
  return family_of(left.oid) == &strings && family_of(right.oid) == &strings &&
         (left.oid == type_oid::text || right.oid == type_oid::text);
}

std::string plaintext_to_store(std::string_view value, Format format, std::uint32_t source, ValueType target,
                               const ValueStyle& style) {
  const Family& to = column_family(target);
  if (is_untyped(source)) source = target.oid;
  const Family& from = source_family(source, target);
  if (&from == &to) return to.assign(read(from, value, format, source, style), target, style);
  if (&to == &strings) {
    return to.assign(cast_to_text(from, read(from, value, format, source, style), style), target, style);
  }
  throw Refusal("42804",
                fmt::format("column is of type {} but expression is of type {}", type_name(target.oid),
                            type_name(source)),
                "You will need to rewrite or cast the expression.");
}

std::string plaintext_of_cast(std::string_view value, Format format, std::uint32_t source, ValueType target,
                              const ValueStyle& style) {
  if (&column_family(target) != &strings || target.typmod < typmod_bias)
    return plaintext_to_store(value, format, source, target, style);
  const std::string whole = plaintext_to_store(value, format, source, {target.oid}, style);
  return plaintext_to_store(first_characters(whole, target.typmod - typmod_bias), Format::text, 0, target,
                            style);
}

std::optional<std::string> plaintext_to_compare(std::string_view value, Format format, std::uint32_t source,
                                                ValueType target, const ValueStyle& style) {
  const Family& family = column_family(target);
  if (is_untyped(source)) source = target.oid;
  if (&source_family(source, target) != &family || source == type_oid::json || target.oid == type_oid::json) {
    throw Refusal("42883",
                  fmt::format("operator does not exist: {} = {}", type_name(target.oid), type_name(source)),
                  "You might need to add explicit type casts.");
  }
  if (!has_exact_equality(target)) {
    throw unsupported(
        fmt::format("equal values of this encrypted {} column can be stored differently",
                    type_name(target.oid)),
        "Find the rows by another column, or give the column a type with a fixed scale or length.");
  }
  return family.match(read(family, value, format, source, style), target, style);
}

void append_value(std::string& out, std::string_view plaintext, ValueType type, Format format,
                  const ValueStyle& style) {
  column_family(type).append(out, plaintext, type, format, style);
}

}  // namespace trias::policy
