// A value of type numeric. There is no arithmetic but rounding.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trias::policy::values {

int precision_of(std::int32_t typmod);
int scale_of(std::int32_t typmod);

class Decimal {
 public:
  // The values of the binary format's sign field.
  enum class Sign : std::uint16_t {
    plus = 0,
    minus = 0x4000,
    nan = 0xC000,
    infinity = 0xD000,
    minus_infinity = 0xF000
  };

  static Decimal from_text(std::string_view text);
  static Decimal from_binary(std::string_view bytes);

  bool is_finite() const { return sign_ == Sign::plus || sign_ == Sign::minus; }
  bool is_nan() const { return sign_ == Sign::nan; }
  // Whether its magnitude is less than ten to this power.
  bool is_below(int exponent) const { return is_finite() && (digits_.empty() || point_ <= exponent); }

  // Half away from zero. Returns whether the value stayed the same.
  bool round(int scale);

  void append_text(std::string& out) const;
  std::string to_text() const;
  std::string to_binary() const;

 private:
  char digit(int index) const;
  void truncate(int scale);
  void normalise();

  // The value is 0.DIGITS times ten to the power `point_`. No zero leads or ends the digits.
  Sign sign_ = Sign::plus;
  std::string digits_;
  int point_ = 0;
  int scale_ = 0;  // how many decimals it shows
};

}  // namespace trias::policy::values
