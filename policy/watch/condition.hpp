// A fine-grained audit rule's condition. It runs on other people's connections and sees real values, so it is
// held to comparisons, which can neither act nor fail on a value, and is printed afresh from its parse tree.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/sql/mentions.hpp"

namespace trias::policy {

inline constexpr std::size_t max_condition_bytes = 16 << 10;

class Condition {
 public:
  // An empty text holds for every row. Throws a Refusal.
  explicit Condition(std::string_view text);

  const NameSet& columns() const { return columns_; }
  // Means the same under any search path. `value_of` gives the SQL for a column.
  std::string sql(const std::function<std::string(const std::string&)>& value_of) const;

 private:
  std::string template_;  // each column's name stands between two NULs
  NameSet columns_;
};

}  // namespace trias::policy
