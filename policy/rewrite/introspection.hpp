// Makes the system catalogs show an encrypted column's declared type.
#pragma once

#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// Whether a relation of this name, in pg_catalog or information_schema, could show a slot.
bool may_show_slots(const Catalog& catalog, std::string_view name);
// The select list of a subquery that stands in for pg_attribute.
std::string declared_attributes(const Catalog& catalog);

}  // namespace trias::policy
