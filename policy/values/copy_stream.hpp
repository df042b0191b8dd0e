// Rewrites chosen columns of COPY data on its way, in either direction.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "policy/values/copy_options.hpp"

namespace trias::policy {

inline constexpr std::size_t max_copy_row_bytes = std::size_t{1} << 30;

class CopyRewriter;

// Splits rows and fields as PostgreSQL's COPY FROM does. Other columns, NULLs and the header pass byte for
// byte. `out` only ever gains whole rows, also when a Refusal is thrown; after one, the stream is spent.
class CopyStream {
 public:
  // Appends to `out` what replaces `value`. Both are bare: neither quoted nor escaped.
  using Convert = std::function<void(std::size_t column, std::string_view value, std::string& out)>;

  // `converted_columns` has an entry for each copied column.
  CopyStream(CopyOptions options, std::vector<bool> converted_columns, Convert convert);
  CopyStream(CopyStream&&) noexcept;
  CopyStream& operator=(CopyStream&&) noexcept;
  ~CopyStream();

  // The data may be cut anywhere.
  void feed(std::string_view data, std::string& out);
  void finish(std::string& out);

 private:
  std::unique_ptr<CopyRewriter> rewriter_;
};

}  // namespace trias::policy
