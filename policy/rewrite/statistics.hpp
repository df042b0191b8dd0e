// The system views that describe a table's contents, and how each is kept from describing hidden data.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

bool is_statistics_view(std::string_view name);

// The SQL to put before and after the view's name, to make a query that is read in its place.
std::pair<std::string, std::string> statistics_filter(std::string_view view, const Catalog& catalog);

}  // namespace trias::policy
