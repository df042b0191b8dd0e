// What the formats of COPY data share: holding back an incomplete row.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "policy/refusal.hpp"
#include "policy/values/copy_stream.hpp"

namespace trias::policy {

struct CopyPlan {
  CopyOptions options;
  std::vector<bool> converted_columns;
  CopyStream::Convert convert;
};

class CopyRewriter {
 public:
  virtual ~CopyRewriter() = default;
  void feed(std::string_view data, bool is_last, std::string& out);

 private:
  // Rewrites the row, header or trailer at the start of `data`, and returns its size. Returns 0 if it is
  // incomplete; the next call then has the same data and more.
  virtual std::size_t rewrite_next(std::string_view data, bool is_last, std::string& out) = 0;

  std::string pending_;
  bool is_spent_ = false;
};

std::unique_ptr<CopyRewriter> line_rewriter(CopyPlan plan);
std::unique_ptr<CopyRewriter> binary_rewriter(CopyPlan plan);

inline Refusal row_too_long() { return {"54000", "a row of COPY data is longer than 1 GB"}; }

inline Refusal bad_copy_data(const std::string& message, std::string hint = {}) {
  return {"22P04", message, std::move(hint)};
}

}  // namespace trias::policy
