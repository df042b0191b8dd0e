// Sums records up: who read and wrote what, refusals, and administration.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <boost/json/array.hpp>

#include "audit/search/index_builder.hpp"

namespace trias::audit {

class Report {
 public:
  static constexpr std::size_t max_rows = 100'000;

  // False once there are more rows than that.
  bool add(const Record& record);
  // In order of section, then of user.
  boost::json::array rows() const;

 private:
  struct Total {
    std::uint64_t count = 0;
    std::uint64_t rows = 0;
    Range times;
  };

  absl::flat_hash_map<std::string, Total> totals_;  // by a section's number, then a list of the row's texts
  std::string key_;
};

}  // namespace trias::audit
