// COPY's binary format.
#include <fmt/core.h>

#include "policy/values/copy_rewriter.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy {
namespace {

using values::load;

constexpr std::string_view signature("PGCOPY\n\377\r\n\0", 11);
// After the signature come 32 bits of flags and the length of an extension.
constexpr std::size_t header_size = signature.size() + 8;
constexpr std::size_t count_size = 2;
constexpr std::size_t length_size = 4;

class BinaryRewriter : public CopyRewriter {
 public:
  explicit BinaryRewriter(CopyPlan plan) : plan_(std::move(plan)) {}

 private:
  std::size_t rewrite_next(std::string_view data, bool is_last, std::string& out) override {
    if (!has_header_) return pass_header(data, is_last, out);
    if (has_trailer_ && !data.empty()) throw bad_copy_data("received copy data after EOF marker");
    // PostgreSQL needs no trailer, and ignores half of one.
    if (data.size() < count_size) return 0;
    has_trailer_ = load<std::int16_t>(data) == -1;
    const std::size_t size = has_trailer_ ? count_size : row_size(data);
    if (size == 0 && is_last) throw bad_copy_data("unexpected EOF in COPY data");
    if (size > 0) rewrite_row(data.substr(0, size), out);
    return size;
  }

  std::size_t pass_header(std::string_view data, bool is_last, std::string& out) {
    if (!signature.starts_with(data.substr(0, signature.size()))) {
      throw bad_copy_data("COPY file signature not recognized");
    }
    std::size_t size = header_size;
    if (data.size() >= header_size) {
      if (load<std::uint16_t>(data, signature.size()) != 0) {
        throw bad_copy_data("unrecognized critical flags in COPY file header");
      }
      const auto extension = load<std::int32_t>(data, header_size - length_size);
      if (extension < 0) throw bad_copy_data("invalid COPY file header (missing length)");
      size += extension;
    }
    if (data.size() < size && is_last) throw bad_copy_data("invalid COPY file header (it is incomplete)");
    if (data.size() < size) return 0;
    has_header_ = true;
    out += data.substr(0, size);
    return size;
  }

  // Zero if the row is incomplete.
  std::size_t row_size(std::string_view data) const {
    const auto count = load<std::int16_t>(data);
    if (count != std::ssize(plan_.converted_columns)) {
      throw bad_copy_data(
          fmt::format("row field count is {}, expected {}", count, plan_.converted_columns.size()));
    }
    std::size_t size = count_size;
    for (int column = 0; column < count; ++column) {
      if (data.size() < size + length_size) return 0;
      const auto length = load<std::int32_t>(data, size);
      if (length < -1) throw bad_copy_data("invalid field size");
      size += length_size + std::max(length, 0);
      if (size > max_copy_row_bytes) throw row_too_long();
    }
    return size <= data.size() ? size : 0;
  }

  void rewrite_row(std::string_view row, std::string& out) const {
    std::size_t copied = 0;
    for (std::size_t at = count_size, column = 0; at < row.size(); ++column) {
      const auto length = load<std::int32_t>(row, at);
      const std::size_t start = at + length_size;
      at = start + std::max(length, 0);
      if (length < 0 || !plan_.converted_columns[column]) continue;
      out += row.substr(copied, start - copied);
      const std::size_t new_start = out.size();
      plan_.convert(column, row.substr(start, length), out);
      values::store<std::int32_t>(out.data() + new_start - length_size, out.size() - new_start);
      copied = at;
    }
    out += row.substr(copied);
  }

  CopyPlan plan_;
  bool has_header_ = false;
  bool has_trailer_ = false;
};

}  // namespace

std::unique_ptr<CopyRewriter> binary_rewriter(CopyPlan plan) {
  return std::make_unique<BinaryRewriter>(std::move(plan));
}

}  // namespace trias::policy
