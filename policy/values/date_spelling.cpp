#include "policy/values/date_spelling.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "policy/values/wire.hpp"

namespace trias::policy::values {
namespace {

// PostgreSQL rejects text that overfills a buffer of its own, which this never does.
constexpr std::size_t max_length = 100;

int number_of(std::string_view digits) {
  int number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return number;
}

// Takes the text apart first and checks ranges after, since a field means nothing in an unknown spelling.
class Reader {
 public:
  Reader(std::string_view text, std::uint32_t oid) : text_(text), rest_(trimmed(text)), oid_(oid) {}

  SpelledTime read(const ValueStyle& style) {
    if (text_.size() > max_length) throw unreadable();
    if (rest_.empty() || !absl::ascii_isdigit(rest_.front())) return read_word();
    read_date(style.date_style);
    read_time();
    while (!rest_.empty()) read_suffix();
    return checked();
  }

 private:
  Refusal unreadable() const {
    return unsupported(
        fmt::format(R"(an encrypted {} column doesn't take the spelling "{}")", type_name(oid_), text_),
        "Write it in ISO 8601, such as 2024-01-31 or 2024-01-31 13:45:00+01:00.");
  }

  Refusal field_overflow() const {
    return {"22008", fmt::format(R"(date/time field value out of range: "{}")", text_)};
  }

  // A whole word, in any letter case.
  bool take_word(std::string_view word) {
    if (!absl::StartsWithIgnoreCase({rest_.data(), rest_.size()}, {word.data(), word.size()}) ||
        (rest_.size() > word.size() && rest_[word.size()] != ' ')) {
      return false;
    }
    rest_.remove_prefix(word.size());
    return true;
  }

  bool take_spaces() {
    const bool has_any = rest_.starts_with(' ');
    while (take(rest_, ' ')) continue;
    return has_any;
  }

  int take_number(std::size_t fewest_digits, std::size_t most_digits) {
    const std::string_view digits = take_digits(rest_);
    if (digits.size() < fewest_digits || digits.size() > most_digits) throw unreadable();
    return number_of(digits);
  }

  SpelledTime read_word() const {
    const std::string word = absl::AsciiStrToLower({rest_.data(), rest_.size()});
    if (word == "infinity" || word == "-infinity") return {.infinity = word == "infinity" ? 1 : -1};
    if (word == "epoch") return {.day = absl::CivilDay(1970, 1, 1), .seconds_east = 0};
    const bool is_relative = word == "now" || word == "today" || word == "tomorrow" || word == "yesterday";
    if (is_relative || !std::ranges::all_of(word, absl::ascii_isalpha)) throw unreadable();
    throw invalid_syntax(oid_, text_, "22007");
  }

  void read_date(std::string_view date_style) {
    const std::string_view first = take_digits(rest_);
    const char separator = rest_.empty() ? ' ' : rest_.front();
    if (separator != '-' && separator != '/' && separator != '.') {
      if (first.size() != 8) throw unreadable();
      year_ = number_of(first.substr(0, 4));
      month_ = number_of(first.substr(4, 2));
      day_ = number_of(first.substr(6));
      return;
    }
    rest_.remove_prefix(1);
    month_ = take_number(1, 2);
    if (!take(rest_, separator)) throw unreadable();
    if (first.size() >= 3 && first.size() <= 9) {
      year_ = number_of(first);
      day_ = take_number(1, 2);
    } else if (first.size() <= 2 && !date_style.ends_with("YMD")) {
      day_ = number_of(first);
      year_ = take_number(4, 9);
      if (!date_style.ends_with("DMY")) std::swap(month_, day_);
    } else {
      throw unreadable();
    }
  }

  void read_time() {
    const std::string_view before = rest_;
    if (!take(rest_, 'T') && !take(rest_, 't') && !(take_spaces() && absl::ascii_isdigit(rest_.front()))) {
      rest_ = before;
      return;
    }
    has_time_ = true;
    hour_ = take_number(1, 2);
    if (!take(rest_, ':')) throw unreadable();
    minute_ = take_number(1, 2);
    if (!take(rest_, ':')) return;
    second_ = take_number(1, 2);
    const char* point = rest_.data();
    if (!take(rest_, '.')) return;
    if (take_digits(rest_).empty()) throw unreadable();
    // Through a double, as in PostgreSQL: that decides which way a half goes.
    double fraction = 0;
    std::from_chars(point, rest_.data(), fraction);
    result_.micros = std::lrint(fraction * micros_per_second);
  }

  // An era, a zone, AM or PM.
  void read_suffix() {
    const bool is_apart = take_spaces();
    const auto take_either = [this](std::string_view first, std::string_view second, bool& is_second) {
      is_second = take_word(second);
      return is_second || take_word(first);
    };
    if (is_apart && !has_era_ && take_either("ad", "bc", is_bc_)) {
      has_era_ = true;
    } else if (is_apart && has_time_ && !has_meridiem_ && take_either("am", "pm", is_pm_)) {
      has_meridiem_ = true;
    } else if (!result_.seconds_east && !result_.zone && (is_apart || has_time_ || rest_.starts_with('+'))) {
      read_zone(is_apart);
    } else {
      throw unreadable();
    }
  }

  void read_zone(bool is_apart) {
    if (take_word("z") || take_word("utc") || take_word("gmt")) {
      result_.seconds_east = 0;
    } else if (rest_.starts_with('+') || rest_.starts_with('-')) {
      read_offset();
    } else {
      // Without a slash it could be an abbreviation, whose meaning is a setting of the engine.
      const std::string_view name = rest_.substr(0, rest_.find(' '));
      if (is_apart && name.contains('/')) result_.zone = Zone::named(name);
      if (!result_.zone) throw unreadable();
      rest_.remove_prefix(name.size());
    }
  }

  void read_offset() {
    const bool is_west = take_sign(rest_);
    const std::string_view digits = take_digits(rest_);
    if (digits.empty() || digits.size() > 4) throw unreadable();
    int hours = number_of(digits);
    int minutes = 0;
    int seconds = 0;
    if (digits.size() > 2) {
      minutes = hours % 100;
      hours /= 100;
    } else if (take(rest_, ':')) {
      minutes = take_number(1, 2);
      if (take(rest_, ':')) seconds = take_number(1, 2);
    }
    is_offset_valid_ = hours <= 15 && minutes < 60 && seconds < 60;
    result_.seconds_east = (hours * 3600 + minutes * 60 + seconds) * (is_west ? -1 : 1);
  }

  SpelledTime checked() {
    result_.seconds = hour_ * 3600 + minute_ * 60 + second_;
    if (minute_ > 59 || second_ > 60 || result_.seconds + (result_.micros > 0 ? 1 : 0) > seconds_per_day) {
      throw field_overflow();
    }
    if (!is_offset_valid_) {
      throw Refusal("22009", fmt::format(R"(time zone displacement out of range: "{}")", text_));
    }
    result_.day = absl::CivilDay(is_bc_ ? 1 - year_ : year_, month_, day_);
    if (year_ == 0 || result_.day.month() != month_ || result_.day.day() != day_) throw field_overflow();
    if (has_meridiem_) {
      if (hour_ > 12) throw field_overflow();
      result_.seconds += ((is_pm_ ? 12 : 0) - (hour_ == 12 ? 12 : 0)) * 3600;
    }
    return std::move(result_);
  }

  std::string_view text_;
  std::string_view rest_;
  std::uint32_t oid_;
  int year_ = 0, month_ = 0, day_ = 0, hour_ = 0, minute_ = 0, second_ = 0;
  bool has_time_ = false, has_era_ = false, is_bc_ = false, has_meridiem_ = false, is_pm_ = false;
  bool is_offset_valid_ = true;
  SpelledTime result_;
};

}  // namespace

SpelledTime read_spelled_time(std::string_view text, std::uint32_t oid, const ValueStyle& style) {
  return Reader(text, oid).read(style);
}

}  // namespace trias::policy::values
