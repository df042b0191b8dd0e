#include "policy/values/decimal.hpp"

#include <absl/strings/match.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "policy/values/wire.hpp"

namespace trias::policy::values {
namespace {

// The binary format has four 16-bit fields, then groups of four decimal digits.
constexpr std::size_t header_size = 8;
constexpr int group_digits = 4;
constexpr int max_scale = 0x3FFF;
constexpr int max_point = (INT16_MAX + 1) * group_digits;
// What PostgreSQL sends in an infinity's unused scale field.
constexpr int infinite_scale = 32;

Refusal overflow() { return {"22003", "value overflows numeric format"}; }

Refusal invalid_binary(const std::string& part) {
  return {"22P03", "invalid " + part + R"( in external "numeric" value)"};
}

std::optional<Decimal::Sign> special_sign(absl::string_view word, bool has_sign, bool is_negative) {
  if (!has_sign && absl::EqualsIgnoreCase(word, "nan")) return Decimal::Sign::nan;
  if (!absl::EqualsIgnoreCase(word, "inf") && !absl::EqualsIgnoreCase(word, "infinity")) return std::nullopt;
  return is_negative ? Decimal::Sign::minus_infinity : Decimal::Sign::infinity;
}

// Zero if there is none; nothing if it has no digits.
std::optional<int> take_exponent(std::string_view& rest) {
  if (!take(rest, 'e') && !take(rest, 'E')) return 0;
  rest = without_leading_space(rest);
  const bool is_negative = take_sign(rest);
  const std::string_view digits = take_digits(rest);
  if (digits.empty()) return std::nullopt;
  int exponent = INT_MAX;
  std::from_chars(digits.begin(), digits.end(), exponent);
  if (exponent >= INT_MAX / 2) throw overflow();
  return is_negative ? -exponent : exponent;
}

int groups_to_hold(int digits) { return (digits + group_digits - 1) >> 2; }  // rounds up, also below zero

}  // namespace

int precision_of(std::int32_t typmod) { return (typmod - typmod_bias) >> 16; }

// An 11-bit signed field.
int scale_of(std::int32_t typmod) { return (typmod - typmod_bias) << 21 >> 21; }

Decimal Decimal::from_text(std::string_view text) {
  Decimal number;
  std::string_view rest = trimmed(text);
  const bool has_sign = rest.starts_with('+') || rest.starts_with('-');
  const bool is_negative = take_sign(rest);
  const std::string_view whole = take_digits(rest);
  const bool has_point = take(rest, '.');
  const std::string_view fraction = take_digits(rest);
  if (whole.empty() && fraction.empty()) {
    const auto sign = special_sign({rest.data(), rest.size()}, has_sign, is_negative);
    if (has_point || !sign) throw invalid_syntax(type_oid::numeric, text);
    number.sign_ = *sign;
    return number;
  }
  const std::optional<int> exponent = take_exponent(rest);
  if (!exponent || !rest.empty()) throw invalid_syntax(type_oid::numeric, text);
  number.sign_ = is_negative ? Sign::minus : Sign::plus;
  number.digits_.append(whole).append(fraction);
  number.point_ = static_cast<int>(whole.size()) + *exponent;
  number.scale_ = std::max(static_cast<int>(fraction.size()) - *exponent, 0);
  number.normalise();
  if (number.scale_ > max_scale || number.point_ > max_point) throw overflow();
  return number;
}

Decimal Decimal::from_binary(std::string_view bytes) {
  const auto field = [&](std::size_t index) {
    if (bytes.size() < 2 * index + 2) require_size(bytes, 2 * index + 2);
    return load<std::uint16_t>(bytes, 2 * index);
  };
  Decimal number;
  const std::size_t groups = field(0);
  number.point_ = (static_cast<std::int16_t>(field(1)) + 1) * group_digits;
  number.sign_ = Sign{field(2)};
  if (!number.is_finite() && !number.is_nan() && number.sign_ != Sign::infinity &&
      number.sign_ != Sign::minus_infinity) {
    throw invalid_binary("sign");
  }
  number.scale_ = field(3);
  if (number.scale_ > max_scale) throw invalid_binary("scale");
  for (std::size_t index = 0; index < groups; ++index) {
    const int group = field(header_size / 2 + index);
    if (group > 9999) throw invalid_binary("digit");
    for (const int unit : {1000, 100, 10, 1}) {
      const int digit = group / unit % 10;
      if (digit == 0 && number.digits_.empty()) {
        --number.point_;
      } else {
        number.digits_ += static_cast<char>('0' + digit);
      }
    }
  }
  require_size(bytes, header_size + 2 * groups);
  if (!number.is_finite()) number.digits_.clear();
  number.truncate(number.scale_);
  number.normalise();
  return number;
}

bool Decimal::round(int scale) {
  if (!is_finite()) return true;
  const bool is_exact = digits_.empty() || static_cast<int>(digits_.size()) <= point_ + scale;
  const bool goes_up = digit(point_ + scale) >= '5';
  truncate(scale);
  if (goes_up) {
    digits_.resize(digits_.find_last_not_of('9') + 1);
    if (digits_.empty()) {
      digits_ = "1";
      ++point_;
    } else {
      ++digits_.back();
    }
  }
  scale_ = std::max(scale, 0);
  normalise();
  return is_exact;
}

void Decimal::append_text(std::string& out) const {
  if (sign_ == Sign::minus || sign_ == Sign::minus_infinity) out += '-';
  if (!is_finite()) {
    out += is_nan() ? "NaN" : "Infinity";
    return;
  }
  if (point_ <= 0) out += '0';
  for (int index = 0; index < point_; ++index) out += digit(index);
  if (scale_ > 0) out += '.';
  for (int index = 0; index < scale_; ++index) out += digit(point_ + index);
}

std::string Decimal::to_text() const {
  std::string text;
  append_text(text);
  return text;
}

std::string Decimal::to_binary() const {
  const int whole_groups = groups_to_hold(point_);
  const int first = point_ - whole_groups * group_digits;
  const int groups = groups_to_hold(static_cast<int>(digits_.size()) - first);
  std::string bytes;
  append_binary<std::uint16_t>(bytes, groups);
  append_binary<std::int16_t>(bytes, groups == 0 ? 0 : whole_groups - 1);
  append_binary(bytes, static_cast<std::uint16_t>(sign_));
  append_binary<std::uint16_t>(bytes, is_finite() ? scale_ : is_nan() ? 0 : infinite_scale);
  for (int index = first; index < first + groups * group_digits;) {
    int group = 0;
    for (int count = 0; count < group_digits; ++count) group = group * 10 + digit(index++) - '0';
    append_binary<std::uint16_t>(bytes, group);
  }
  return bytes;
}

char Decimal::digit(int index) const {
  return index >= 0 && index < static_cast<int>(digits_.size()) ? digits_[index] : '0';
}

void Decimal::truncate(int scale) {
  digits_.resize(std::clamp(point_ + scale, 0, static_cast<int>(digits_.size())));
}

void Decimal::normalise() {
  digits_.resize(digits_.find_last_not_of('0') + 1);
  if (digits_.empty()) {
    point_ = 0;
    if (sign_ == Sign::minus) sign_ = Sign::plus;
  } else if (const std::size_t zeros = digits_.find_first_not_of('0'); zeros > 0) {
    digits_.erase(0, zeros);
    point_ -= static_cast<int>(zeros);
  }
}

}  // namespace trias::policy::values
