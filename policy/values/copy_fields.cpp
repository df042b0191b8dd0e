#include "policy/values/copy_fields.hpp"

#include <fmt/core.h>

#include <charconv>

#include "policy/values/wire.hpp"

namespace trias::policy {
namespace {

constexpr std::string_view controls = "\b\f\n\r\t\v";
constexpr std::string_view control_letters = "bfnrtv";
constexpr std::size_t npos = std::string_view::npos;

bool is_set(const std::vector<bool>& flags, std::size_t column) {
  return column < flags.size() && flags[column];
}

// `rest` follows a backslash, and isn't empty.
char take_escape(std::string_view& rest) {
  const bool is_hex = rest.front() == 'x';
  const std::string_view digits = is_hex ? rest.substr(1, 2) : rest.substr(0, 3);
  unsigned code = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), code, is_hex ? 16 : 8);
  if (parsed.ec == std::errc()) {
    rest.remove_prefix(parsed.ptr - rest.data());
    return static_cast<char>(code);
  }
  const char c = rest.front();
  rest.remove_prefix(1);
  const std::size_t control = control_letters.find(c);
  return control == npos ? c : controls[control];
}

}  // namespace

FieldRewriter::FieldRewriter(CopyPlan plan)
    : plan_(std::move(plan)),
      field_stops_(std::string{plan_.options.delimiter, is_csv() ? plan_.options.quote : '\\'}),
      needs_care_(is_csv() ? std::string{plan_.options.delimiter, plan_.options.quote, '\n', '\r'}
                           : std::string{plan_.options.delimiter, '\\'}.append(controls)) {}

void FieldRewriter::rewrite(std::string_view line, std::string& out) {
  split(line);
  const char* copied = line.data();
  for (std::size_t column = 0; column < plan_.converted_columns.size(); ++column) {
    if (column == fields_.size()) throw bad_copy_data(fmt::format("missing data for column {}", column + 1));
    const std::string_view field = fields_[column];
    if (!plan_.converted_columns[column] || is_null(column, field)) continue;
    converted_.clear();
    plan_.convert(column, bare(field), converted_);
    out.append(copied, field.data() - copied);
    is_csv() ? append_quoted(column, out) : append_escaped(out);
    copied = field.data() + field.size();
  }
  out.append(copied, line.data() + line.size() - copied);
}

void FieldRewriter::split(std::string_view line) {
  fields_.clear();
  for (std::size_t start = 0, at = 0;;) {
    at = field_stops_.find(line, at);
    const bool is_end = at == line.size();
    if (!is_end && line[at] != plan_.options.delimiter) {
      if (is_csv()) {
        at = quoted_end(line, at + 1, nullptr);
      } else if (at + 1 < line.size()) {
        at += 2;
      } else {
        line.remove_suffix(1);  // a backslash that ends the data counts for nothing
      }
      continue;
    }
    fields_.push_back(line.substr(start, at - start));
    // With no columns, a line must be empty.
    if (fields_.size() > plan_.converted_columns.size() && !line.empty()) {
      throw bad_copy_data("extra data after last expected column");
    }
    if (is_end) return;
    start = ++at;
  }
}

// From just inside an opening quote to just past the closing one.
std::size_t FieldRewriter::quoted_end(std::string_view line, std::size_t at, std::string* bare) const {
  const char quote = plan_.options.quote;
  const char escape = plan_.options.escape;
  for (; at < line.size(); ++at) {
    if (line[at] == escape && at + 1 < line.size() && (line[at + 1] == quote || line[at + 1] == escape)) {
      ++at;
    } else if (line[at] == quote) {
      return at + 1;
    }
    if (bare != nullptr) *bare += line[at];
  }
  throw bad_copy_data("unterminated CSV quoted field");
}

bool FieldRewriter::is_null(std::size_t column, std::string_view field) {
  const CopyOptions& options = plan_.options;
  if (field == options.null) return !is_set(options.force_not_null, column);
  return is_set(options.force_null, column) && bare(field) == options.null;
}

std::string_view FieldRewriter::bare(std::string_view field) {
  const char special = is_csv() ? plan_.options.quote : '\\';
  std::size_t at = field.find(special);
  if (at == npos) return field;
  // Dropping quotes and backslashes could join stray bytes into a valid character.
  values::require_text(field);
  for (bare_.clear(); at != npos; at = field.find(special)) {
    bare_ += field.substr(0, at);
    field.remove_prefix(is_csv() ? quoted_end(field, at + 1, &bare_) : at + 1);
    if (!is_csv()) bare_ += take_escape(field);
  }
  return bare_ += field;
}

void FieldRewriter::append_escaped(std::string& out) const {
  for (std::size_t start = 0;;) {
    const std::size_t at = needs_care_.find(converted_, start);
    out.append(converted_, start, at - start);
    if (at == converted_.size()) return;
    const std::size_t control = controls.find(converted_[at]);
    (out += '\\') += control == npos ? converted_[at] : control_letters[control];
    start = at + 1;
  }
}

void FieldRewriter::append_quoted(std::size_t column, std::string& out) const {
  const CopyOptions& options = plan_.options;
  const bool looks_like_the_end = plan_.converted_columns.size() == 1 && converted_ == "\\.";
  if (!is_set(options.force_quote, column) && converted_ != options.null && !looks_like_the_end &&
      needs_care_.find(converted_) == converted_.size()) {
    out += converted_;
    return;
  }
  out += options.quote;
  for (const char c : converted_) {
    if (c == options.quote || c == options.escape) out += options.escape;
    out += c;
  }
  out += options.quote;
}

}  // namespace trias::policy
