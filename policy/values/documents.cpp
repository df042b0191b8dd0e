// json and jsonb.
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <iterator>
#include <vector>

#include "policy/values/decimal.hpp"
#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy::values {
namespace {

namespace json = boost::json;

constexpr char jsonb_version = 1;
constexpr std::size_t max_depth = 1000;
// A jsonb in PostgreSQL holds 256 MB, and takes at most six bytes for each of its text's.
constexpr std::size_t max_jsonb_text = std::size_t{32} << 20;

void append_quoted(std::string& out, std::string_view text) {
  constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = "\"\\bfnrt";
  out += '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
      out += c;
    } else if (c == '\0') {
      throw Refusal("22P05", "unsupported Unicode escape sequence", "\\u0000 cannot be converted to text.");
    } else if (const std::size_t index = escaped.find(c); index != std::string_view::npos) {
      (out += '\\') += letters[index];
    } else {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", static_cast<int>(c));
    }
  }
  out += '"';
}

// A handler for Boost's parser, which writes jsonb's text unless it is only to check the syntax.
class Normaliser {
 public:
  static constexpr std::size_t max_object_size = SIZE_MAX, max_array_size = SIZE_MAX, max_key_size = SIZE_MAX,
                               max_string_size = SIZE_MAX;
  using Error = json::error_code;
  using Text = json::string_view;

  explicit Normaliser(bool only_checks) : only_checks_(only_checks) {}
  std::string result() { return std::move(out_); }

  bool on_document_begin(Error&) { return true; }
  bool on_document_end(Error&) { return true; }
  bool on_comment_part(Text, Error&) { return true; }
  bool on_comment(Text, Error&) { return true; }
  bool on_array_begin(Error&) { return open("["); }
  bool on_object_begin(Error&) { return open("{"); }
  bool on_array_end(std::size_t, Error&) { return close(']'); }
  bool on_object_end(std::size_t count, Error&) { return sort_members(count) && close('}'); }
  bool on_key_part(Text part, std::size_t, Error&) { return gather(part); }
  bool on_string_part(Text part, std::size_t, Error&) { return gather(part); }
  bool on_number_part(Text part, Error&) { return gather(part); }
  bool on_int64(std::int64_t, Text part, Error&) { return number(part); }
  bool on_uint64(std::uint64_t, Text part, Error&) { return number(part); }
  bool on_double(double, Text part, Error&) { return number(part); }
  bool on_bool(bool value, Error&) { return item(value ? "true" : "false"); }
  bool on_null(Error&) { return item("null"); }

  bool on_string(Text part, std::size_t, Error&) {
    if (only_checks_) return true;
    item("");
    append_quoted(out_, whole(part));
    return true;
  }

  bool on_key(Text part, std::size_t, Error&) {
    if (only_checks_) return true;
    item("");
    members_.push_back({whole(part), out_.size()});
    append_quoted(out_, members_.back().key);
    out_ += ": ";
    needs_comma_ = false;
    return true;
  }

 private:
  static constexpr std::string_view comma = ", ";

  struct Member {
    std::string key;
    std::size_t start = 0;  // in out_
    std::size_t end = 0;
  };

  bool gather(Text part) {
    if (!only_checks_) parts_.append(part.data(), part.size());
    return true;
  }

  std::string whole(Text last_part) {
    gather(last_part);
    return std::exchange(parts_, {});
  }

  bool item(std::string_view text) {
    if (only_checks_) return true;
    if (std::exchange(needs_comma_, true)) out_ += comma;
    out_ += text;
    if (out_.size() <= max_jsonb_text) return true;
    throw unsupported("a jsonb value of over 32 MB can't be encrypted", "Split it, or make the column json.");
  }

  bool number(Text part) { return only_checks_ || item(Decimal::from_text(whole(part)).to_text()); }

  bool open(std::string_view bracket) {
    item(bracket);
    needs_comma_ = false;
    return true;
  }

  bool close(char bracket) {
    if (!only_checks_) out_ += bracket;
    needs_comma_ = true;
    return true;
  }

  // Shorter keys come first, and the last of equal keys wins.
  bool sort_members(std::size_t count) {
    if (only_checks_ || count == 0) return true;
    const auto first = members_.end() - static_cast<std::ptrdiff_t>(count);
    const auto last = members_.end();
    const auto precedes = [](const Member& left, const Member& right) {
      return left.key.size() != right.key.size() ? left.key.size() < right.key.size() : left.key < right.key;
    };
    if (std::adjacent_find(first, last, std::not_fn(precedes)) != last) {
      const std::size_t start = first->start;
      for (auto each = first; each != last; ++each) {
        each->end = each + 1 == last ? out_.size() : each[1].start - comma.size();
      }
      std::stable_sort(first, last, precedes);
      std::string sorted;
      for (auto each = first; each != last; ++each) {
        if (each + 1 != last && each[1].key == each->key) continue;
        sorted.append(sorted.empty() ? "" : comma).append(out_, each->start, each->end - each->start);
      }
      out_.replace(start, std::string::npos, sorted);
    }
    members_.erase(first, last);
    return true;
  }

  bool only_checks_;
  bool needs_comma_ = false;
  std::string out_;
  std::string parts_;
  std::vector<Member> members_;  // of all the open objects
};

std::string parse(std::string_view text, bool only_checks) {
  json::parse_options options;
  options.max_depth = max_depth;
  json::basic_parser<Normaliser> parser(options, only_checks);
  json::error_code error;
  const std::size_t used = parser.write_some(false, text.data(), text.size(), error);
  if (error == json::error::too_deep) {
    throw unsupported("JSON nested over 1000 deep can't be encrypted", "Flatten the value.");
  }
  if (error == json::error::exponent_overflow) {
    throw unsupported("a JSON number with so long an exponent can't be encrypted", "Write it as a string.");
  }
  if (error || used != text.size()) throw Refusal("22P02", "invalid input syntax for type json");
  return parser.handler().result();
}

// Unlike jsonb and Boost, json takes half a surrogate pair. So the check sees other characters in its place.
void check_json(std::string_view text) {
  if (!text.contains("\\u")) {
    parse(text, true);
  } else {
    parse(absl::StrReplaceAll({text.data(), text.size()}, {{"\\ud", "\\u0"}, {"\\uD", "\\u0"}}), true);
  }
}

std::string read_document(std::string_view value, Format format, std::uint32_t oid, const ValueStyle&) {
  if (format == Format::binary) {
    if (oid == type_oid::jsonb && value.empty()) require_size(value, 1);
    if (oid == type_oid::jsonb && !take(value, jsonb_version)) {
      throw Refusal("XX000", fmt::format("unsupported jsonb version number {}", load<std::uint8_t>(value)));
    }
    require_text(value);
  }
  if (oid == type_oid::jsonb) return parse(value, false);
  check_json(value);
  return std::string(value);
}

std::string assign_document(Typed&& value, ValueType target, const ValueStyle&) {
  if (value.oid == type_oid::json && target.oid == type_oid::jsonb) return parse(value.bytes, false);
  return std::move(value.bytes);
}

void append_document(std::string& out, std::string_view plaintext, ValueType type, Format format,
                     const ValueStyle&) {
  if (plaintext.empty() || !is_text(plaintext)) throw damaged(type.oid);
  if (type.oid == type_oid::jsonb && format == Format::binary) out += jsonb_version;
  out += plaintext;
}

}  // namespace

// Neither type has exact equality, so nothing is ever matched.
const Family documents = {read_document, assign_document, nullptr, append_document};

}  // namespace trias::policy::values
