// Makes the system catalogs show an encrypted column's declared type and default.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "policy/rewrite/viewer.hpp"
#include "policy/sealed/sealing.hpp"

namespace trias::policy {

// Whether a relation of this name, in pg_catalog or information_schema, could show a slot.
bool may_show_slots(const Catalog& catalog, std::string_view name);
// What to read in the place of some columns of pg_attribute.
std::map<std::string, std::string> declared_attributes(const Catalog& catalog);

bool may_show_defaults(const Catalog& catalog, std::string_view name);
// The sealed defaults of columns that the viewer reads in full. Whoever runs the engine could make any
// stored value a default.
void add_sealed_defaults(const Viewer& viewer, std::optional<Sealing>& sealing);

}  // namespace trias::policy
