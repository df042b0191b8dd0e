// Finds the lines of COPY's text and CSV formats, and the marker that ends them.
#include <fmt/core.h>

#include <optional>

#include "policy/values/copy_fields.hpp"
#include "policy/values/copy_rewriter.hpp"

namespace trias::policy {
namespace {

class LineRewriter : public CopyRewriter {
 public:
  explicit LineRewriter(CopyPlan plan)
      : is_csv_(plan.options.format == CopyFormat::csv),
        quote_(plan.options.quote),
        escape_(plan.options.escape),
        awaits_header_(plan.options.header),
        stops_(is_csv_ ? std::string{'\n', '\r', quote_, escape_} : "\n\r\\"),
        fields_(std::move(plan)) {}

 private:
  // The size of what ends a line: 0 if nothing does here, and nothing if that depends on data yet to come.
  using Ending = std::optional<std::size_t>;

  std::size_t rewrite_next(std::string_view data, bool is_last, std::string& out) override {
    // The engine would ignore what follows the marker, but it could be plaintext.
    if (has_ended_ || data.empty()) return data.size();
    const Ending ending = scan(data, is_last);
    if (!ending) return 0;
    const std::string_view line = data.substr(0, std::exchange(scanned_, 0));
    if (std::exchange(awaits_header_, false)) {
      out += line;
    } else if (!line.empty() || !has_ended_) {
      fields_.rewrite(line, out);
    }
    out += data.substr(line.size(), *ending);
    return line.size() + *ending;
  }

  // Advances `scanned_` to the end of the line.
  Ending scan(std::string_view data, bool is_last) {
    if (is_csv_ && scanned_ == 0 && data.front() == '\\') {
      if (const Ending ending = marker(data, is_last); ending != 0) return ending;
    }
    while ((scanned_ = stops_.find(data, scanned_)) < data.size()) {
      const std::string_view rest = data.substr(scanned_);
      const char c = rest.front();
      if (!is_quoted_ && (c == '\n' || c == '\r')) return line_end(rest, is_last);
      if (!is_csv_) {
        if (const Ending ending = marker(rest, is_last); ending != 0) return ending;
        scanned_ += std::min<std::size_t>(rest.size(), 2);
      } else if (is_quoted_ && c == escape_ && c != quote_) {
        if (rest.size() == 1 && !is_last) return std::nullopt;
        scanned_ += rest.size() > 1 && (rest[1] == quote_ || rest[1] == escape_) ? 2 : 1;
      } else {
        is_quoted_ ^= c == quote_;
        ++scanned_;
      }
    }
    return is_last ? Ending(0) : std::nullopt;
  }

  // The first line decides how all of them end.
  Ending line_end(std::string_view rest, bool is_last) {
    if (rest == "\r" && !is_last && (newline_.empty() || newline_ == "\r\n")) return std::nullopt;
    if (newline_.empty()) newline_ = rest.starts_with("\r\n") ? "\r\n" : rest.starts_with('\r') ? "\r" : "\n";
    if (rest.starts_with(newline_)) return newline_.size();
    const bool is_return = rest.front() == '\r';
    throw bad_copy_data(
        fmt::format("{} {} found in data", is_csv_ ? "unquoted" : "literal",
                    is_return ? "carriage return" : "newline"),
        is_csv_ ? "Quote the field." : fmt::format(R"(Write it as "\{}".)", is_return ? 'r' : 'n'));
  }

  // `rest` starts with a backslash. In CSV, most of what isn't a whole marker is data.
  Ending marker(std::string_view rest, bool is_last) {
    if (rest.size() > 1 && rest[1] != '.') return 0;
    const std::size_t size = newline_ == "\r\n" ? 4 : 3;
    if (rest.size() < size && !is_last) return std::nullopt;
    if (rest.size() == 1) return 0;
    const char last = rest.size() < size ? '\0' : rest[size - 1];
    if ((last != '\n' && last != '\r') || (size == 4 && rest[2] != '\r')) {
      if (is_csv_) return 0;
      throw bad_copy_data("end-of-copy marker corrupt");
    }
    if (!newline_.empty() && last != newline_.back()) {
      throw bad_copy_data("end-of-copy marker does not match previous newline style");
    }
    has_ended_ = true;
    return size;
  }

  bool is_csv_;
  char quote_;
  char escape_;
  bool awaits_header_;
  ByteSet stops_;
  FieldRewriter fields_;
  std::string_view newline_;
  std::size_t scanned_ = 0;  // how much of the current line
  bool is_quoted_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<CopyRewriter> line_rewriter(CopyPlan plan) {
  return std::make_unique<LineRewriter>(std::move(plan));
}

}  // namespace trias::policy
