// The SQL that stands in for a protected column.
#pragma once

#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"
#include "policy/model/subject.hpp"

namespace trias::policy {

// Why the mask can't keep this column's type, with the way forward; empty if it can.
std::string mask_misfit(const Mask& mask, const Column& column);

bool depends_on_value(const Mask& mask);

// What a subject with this sight reads of the column, whose stored value is the SQL `raw`. Every function and
// operator is named with its schema: one of the client's own would be handed the value.
std::string seen_value_sql(Sight sight, const Column& column, std::string_view raw);

}  // namespace trias::policy
