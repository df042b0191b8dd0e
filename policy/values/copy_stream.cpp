#include "policy/values/copy_stream.hpp"

#include <stdexcept>

#include "policy/values/copy_rewriter.hpp"

namespace trias::policy {

void CopyRewriter::feed(std::string_view data, bool is_last, std::string& out) {
  if (is_spent_) throw std::logic_error("COPY data came after its end or after an error");
  is_spent_ = true;
  const bool was_pending = !pending_.empty();
  if (was_pending) data = pending_.append(data);
  for (std::size_t used = 1; used > 0; data.remove_prefix(used)) {
    const std::size_t whole_rows = out.size();
    try {
      used = rewrite_next(data, is_last, out);
    } catch (...) {
      out.resize(whole_rows);
      throw;
    }
  }
  if (data.size() > max_copy_row_bytes) throw row_too_long();
  if (was_pending) {
    pending_.erase(0, pending_.size() - data.size());
  } else {
    pending_ = data;
  }
  is_spent_ = is_last;
}

CopyStream::CopyStream(CopyOptions options, std::vector<bool> converted_columns, Convert convert) {
  const auto make = options.format == CopyFormat::binary ? binary_rewriter : line_rewriter;
  rewriter_ = make({std::move(options), std::move(converted_columns), std::move(convert)});
}

CopyStream::CopyStream(CopyStream&&) noexcept = default;
CopyStream& CopyStream::operator=(CopyStream&&) noexcept = default;
CopyStream::~CopyStream() = default;

void CopyStream::feed(std::string_view data, std::string& out) { rewriter_->feed(data, false, out); }

void CopyStream::finish(std::string& out) { rewriter_->feed({}, true, out); }

}  // namespace trias::policy
