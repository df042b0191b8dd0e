// The planner's statistics serve every account, and a plan shows. So ANALYZE passes over what is hidden.
#pragma once

#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// Empty if the table has nothing to withhold.
std::string withhold_statistics_script(const Catalog& catalog, const Relation& table);

// After an installation. It also gives statistics back to what is no longer protected.
std::string statistics_script(const Catalog& catalog);

// Covers the columns, indexes and targets that a client's DDL has made. Empty if there can be none to cover.
std::string statistics_after_ddl_script(const Catalog& before);

// A sentence for each table whose earlier statistics could not be removed.
std::string_view lingering_statistics_query();

}  // namespace trias::policy
