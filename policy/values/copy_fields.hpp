// The fields of one line of COPY's text or CSV format.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "policy/values/copy_rewriter.hpp"

namespace trias::policy {

class ByteSet {
 public:
  explicit ByteSet(std::string_view members) {
    for (const unsigned char member : members) has_[member] = true;
  }

  // The position of the first member from `at` on, or the text's size.
  std::size_t find(std::string_view text, std::size_t at = 0) const {
    while (at < text.size() && !has_[static_cast<unsigned char>(text[at])]) ++at;
    return at;
  }

 private:
  std::array<bool, 256> has_{};
};

class FieldRewriter {
 public:
  explicit FieldRewriter(CopyPlan plan);
  // `line` lacks its line end.
  void rewrite(std::string_view line, std::string& out);

 private:
  bool is_csv() const { return plan_.options.format == CopyFormat::csv; }
  void split(std::string_view line);
  std::size_t quoted_end(std::string_view line, std::size_t at, std::string* bare) const;
  bool is_null(std::size_t column, std::string_view field);
  std::string_view bare(std::string_view field);
  void append_escaped(std::string& out) const;
  void append_quoted(std::size_t column, std::string& out) const;

  CopyPlan plan_;
  ByteSet field_stops_;
  ByteSet needs_care_;  // the bytes that can't be written as they are
  // Kept between lines for their capacity.
  std::vector<std::string_view> fields_;
  std::string bare_;
  std::string converted_;
};

}  // namespace trias::policy
