// The integers, the floats and numeric.
#include <fmt/format.h>

#include <cerrno>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "policy/values/decimal.hpp"
#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

// From libpgcommon. Its shortest digits differ from the standard library's, as for 1e23.
extern "C" {
int double_to_shortest_decimal_bufn(double value, char* text);
int float_to_shortest_decimal_bufn(float value, char* text);
}

namespace trias::policy::values {
namespace {

using type_oid::float4;
using type_oid::float8;
using type_oid::numeric;

constexpr std::size_t max_float_text = 32;

bool fits(std::int64_t value, std::uint32_t oid) {
  const std::int64_t sign = value >> (bits_of(oid) - 1);
  return sign == 0 || sign == -1;
}

Refusal out_of_range(std::uint32_t oid) { return {"22003", fmt::format("{} out of range", type_name(oid))}; }

std::int64_t read_integer(std::string_view text, std::uint32_t oid) {
  std::string_view rest = trimmed(text);
  const bool is_negative = take_sign(rest);
  const std::string_view digits = take_digits(rest);
  std::uint64_t magnitude = digits.empty() ? 0 : UINT64_MAX;
  std::from_chars(digits.begin(), digits.end(), magnitude);
  const std::uint64_t limit = std::uint64_t{1} << (bits_of(oid) - 1);
  if (magnitude <= limit && (digits.empty() || !rest.empty())) throw invalid_syntax(oid, text);
  if (magnitude > limit - (is_negative ? 0 : 1)) {
    throw Refusal("22003", fmt::format(R"(value "{}" is out of range for type {})", text, type_name(oid)));
  }
  return static_cast<std::int64_t>(is_negative ? -magnitude : magnitude);
}

// PostgreSQL takes whatever the C library does, hexadecimal included.
template <class Float>
std::string read_float(std::string_view text, std::uint32_t oid,
                       Float (*parse)(const char*, char**, locale_t)) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(trimmed(text));
  char* end = nullptr;
  errno = 0;
  const Float value = parse(terminated.c_str(), &end, c_locale);
  if (errno == ERANGE && (value == 0 || std::isinf(value))) {
    throw Refusal("22003", fmt::format(R"("{}" is out of range for type {})", text, type_name(oid)));
  }
  if (terminated.empty() || *end != '\0') throw invalid_syntax(oid, text);
  return binary(value);
}

std::string read_text(std::string_view text, std::uint32_t oid) {
  if (oid == numeric) return Decimal::from_text(text).to_binary();
  if (oid == float4) return read_float(text, oid, strtof_l);
  if (oid == float8) return read_float(text, oid, strtod_l);
  return binary(read_integer(text, oid));
}

std::string read_number(std::string_view value, Format format, std::uint32_t oid, const ValueStyle&) {
  if (format == Format::text) return read_text(value, oid);
  if (oid == numeric) return Decimal::from_binary(value).to_binary();
  if (oid == type_oid::int2) return binary<std::int64_t>(from_client<std::int16_t>(value));
  if (oid == type_oid::int4) return binary<std::int64_t>(from_client<std::int32_t>(value));
  require_size(value, oid == float4 ? sizeof(float) : sizeof(double));
  return std::string(value);
}

double float_of(std::string_view plaintext, std::uint32_t oid) {
  return oid == float4 ? from_plaintext<float>(plaintext, oid) : from_plaintext<double>(plaintext, oid);
}

// A float keeps only the digits that its type always holds.
Decimal to_decimal(const Typed& value) {
  if (value.oid == numeric) return Decimal::from_binary(value.bytes);
  if (is_integer(value.oid)) return Decimal::from_text(std::to_string(load<std::int64_t>(value.bytes)));
  const double real = float_of(value.bytes, value.oid);
  return Decimal::from_text(
      std::isnan(real) ? "NaN" : fmt::format("{:.{}g}", real, value.oid == float4 ? FLT_DIG : DBL_DIG));
}

// The number is finite, and has no decimals.
std::optional<std::int64_t> integer_in(const Decimal& number, std::uint32_t oid) {
  const std::string text = number.to_text();
  std::int64_t value = 0;
  const bool is_read = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return is_read && fits(value, oid) ? std::optional(value) : std::nullopt;
}

std::optional<std::int64_t> to_integer(const Typed& value, std::uint32_t oid) {
  if (value.oid == numeric) {
    Decimal number = to_decimal(value);
    if (!number.is_finite()) {
      throw unsupported(
          fmt::format("cannot convert {} to {}", number.is_nan() ? "NaN" : "infinity", type_name(oid)),
          "Send a finite number.");
    }
    number.round(0);
    return integer_in(number, oid);
  }
  std::int64_t integer = 0;
  if (is_integer(value.oid)) {
    integer = load<std::int64_t>(value.bytes);
  } else if (const double real = std::rint(float_of(value.bytes, value.oid));
             real >= -0x1p63 && real < 0x1p63) {
    integer = static_cast<std::int64_t>(real);
  } else {
    return std::nullopt;
  }
  return fits(integer, oid) ? std::optional(integer) : std::nullopt;
}

template <class Float>
std::string to_float(const Typed& value, std::uint32_t oid) {
  if (value.oid == oid) return value.bytes;
  if (value.oid == numeric) return read_text(to_decimal(value).to_text(), oid);
  if (is_integer(value.oid)) return binary(static_cast<Float>(load<std::int64_t>(value.bytes)));
  const double from = float_of(value.bytes, value.oid);
  const auto to = static_cast<Float>(from);
  if (std::isinf(to) && !std::isinf(from)) throw Refusal("22003", "value out of range: overflow");
  if (to == 0 && from != 0) throw Refusal("22003", "value out of range: underflow");
  return binary(to);
}

// The number is already rounded to the typmod's scale.
bool fits(const Decimal& number, std::int32_t typmod) {
  return number.is_nan() || number.is_below(precision_of(typmod) - scale_of(typmod));
}

std::string assign_number(Typed&& value, ValueType target, const ValueStyle&) {
  if (target.oid == float4) return to_float<float>(value, float4);
  if (target.oid == float8) return to_float<double>(value, float8);
  if (is_integer(target.oid)) {
    const std::optional<std::int64_t> integer = to_integer(value, target.oid);
    if (!integer) throw out_of_range(target.oid);
    return binary(*integer);
  }
  if (target.typmod < typmod_bias) {
    return value.oid == numeric ? std::move(value.bytes) : to_decimal(value).to_binary();
  }
  Decimal number = to_decimal(value);
  number.round(scale_of(target.typmod));
  if (!fits(number, target.typmod)) throw Refusal("22003", "numeric field overflow");
  return number.to_binary();
}

// PostgreSQL casts the column to float8. Two decimals of up to 15 digits never become the same float8, so
// among those only the float's shortest spelling can match.
Decimal only_candidate(double real, ValueType column) {
  constexpr int max_safe_scale = 280;  // beyond it the cast can overflow or lose digits
  const int scale = column.oid == numeric ? scale_of(column.typmod) : 0;
  const bool is_narrow =
      column.oid == numeric ? precision_of(column.typmod) <= DBL_DIG : column.oid != type_oid::int8;
  Decimal number = Decimal::from_text(std::isnan(real) ? "NaN" : fmt::format("{}", real));
  if (std::abs(scale) > max_safe_scale ||
      (!is_narrow && number.is_finite() && !number.is_below(DBL_DIG - scale))) {
    throw unsupported("several values of this encrypted column can equal one floating-point number",
                      "Send the value as numeric or as an integer.");
  }
  return number;
}

std::optional<std::string> match_number(Typed&& value, ValueType column, const ValueStyle&) {
  std::optional<std::int64_t> integer;
  if (is_integer(value.oid) && is_integer(column.oid)) {
    integer = to_integer(value, column.oid);
  } else {
    const bool is_float = value.oid == float4 || value.oid == float8;
    Decimal number = is_float ? only_candidate(float_of(value.bytes, value.oid), column) : to_decimal(value);
    if (!number.round(column.oid == numeric ? scale_of(column.typmod) : 0)) return std::nullopt;
    if (column.oid == numeric) {
      return fits(number, column.typmod) ? std::optional(number.to_binary()) : std::nullopt;
    }
    if (number.is_finite()) integer = integer_in(number, column.oid);
  }
  return integer ? std::optional(binary(*integer)) : std::nullopt;
}

void append_integer(std::string& out, std::string_view plaintext, std::uint32_t oid, Format format) {
  const auto value = from_plaintext<std::int64_t>(plaintext, oid);
  if (!fits(value, oid)) throw damaged(oid);
  if (format == Format::binary) {
    out += plaintext.substr(sizeof(value) - bits_of(oid) / 8);
  } else {
    const fmt::format_int text(value);
    out.append(text.data(), text.size());
  }
}

void append_float(std::string& out, double value, std::uint32_t oid, int extra_digits) {
  char text[max_float_text];
  if (extra_digits > 0 || !std::isfinite(value)) {
    out.append(text, oid == float4 ? float_to_shortest_decimal_bufn(static_cast<float>(value), text)
                                   : double_to_shortest_decimal_bufn(value, text));
  } else {
    const int digits = std::max((oid == float4 ? FLT_DIG : DBL_DIG) + extra_digits, 1);
    out.append(text, std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr);
  }
}

Decimal stored_decimal(std::string_view plaintext) {
  try {
    return Decimal::from_binary(plaintext);
  } catch (const Refusal&) {
    throw damaged(numeric);
  }
}

void append_number(std::string& out, std::string_view plaintext, ValueType type, Format format,
                   const ValueStyle& style) {
  if (is_integer(type.oid)) return append_integer(out, plaintext, type.oid, format);
  if (type.oid == numeric) {
    const Decimal number = stored_decimal(plaintext);
    if (type.typmod >= typmod_bias && !fits(number, type.typmod)) throw damaged(numeric);
    if (format == Format::text) return number.append_text(out);
  } else {
    const double value = float_of(plaintext, type.oid);
    if (format == Format::text) return append_float(out, value, type.oid, style.extra_float_digits);
  }
  out += plaintext;
}

}  // namespace

const Family numbers = {read_number, assign_number, match_number, append_number};

}  // namespace trias::policy::values
