#include "policy/rewrite/introspection.hpp"

#include <fmt/format.h>

#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// Empty for a column of pg_attribute that says nothing of the type.
std::string declared_value(std::string_view column, const Slot& slot) {
  if (column == "atttypid") return std::to_string(slot.type.oid);
  if (column == "atttypmod") return std::to_string(slot.type.typmod);
  if (column == "attlen") return std::to_string(slot.size);
  if (column == "attstorage") return {slot.storage};
  if (column == "attcollation") return std::to_string(slot.collation);
  return {};
}

}  // namespace

bool may_show_slots(const Catalog& catalog, std::string_view name) {
  return !catalog.slots.empty() && is_one_of(name, {"pg_attribute", "columns"});
}

std::string declared_attributes(const Catalog& catalog) {
  std::set<const Slot*> in_use;
  for (const auto& [name, relation] : catalog.relations) {
    for (const Column& column : relation.columns) {
      if (column.slot != nullptr) in_use.insert(column.slot);
    }
  }
  std::vector<std::string> items;
  for (const std::string& column : catalog.builtins->attribute_columns) {
    std::string cases;
    for (const Slot* slot : in_use) {
      const std::string value = declared_value(column, *slot);
      if (!value.empty()) cases += fmt::format(" WHEN '{}' THEN '{}'", slot->domain, value);
    }
    items.push_back(cases.empty() ? column
                                  : fmt::format("CASE atttypid{0} ELSE {1} END AS {1}", cases, column));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

}  // namespace trias::policy
