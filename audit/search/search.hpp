// Finds the records that pass a query, holding two segments' indexes in memory at a time.
#pragma once

#include <functional>

#include "audit/search/query.hpp"

namespace trias::audit {

class Indexes;

struct Search {
  Query query;
  // False ends the search. The record's text lasts only for the call.
  std::function<bool(const Record&)> visit;
  bool is_newest_first = false;
  // If it is set, it gets the records that have no outcome yet and might pass with one, and `visit` doesn't.
  std::function<void(std::uint64_t sequence)> defer;
};

// `end` is how far the log has been written. Returns a warning for each segment that could not be read whole.
std::vector<std::string> run_search(const Search& search, Indexes& indexes, const Position& end);

}  // namespace trias::audit
