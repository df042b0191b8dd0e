#include "policy/rewrite/introspection.hpp"

#include <fmt/format.h>

#include "policy/sql/syntax.hpp"
#include "policy/values/wire.hpp"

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

std::map<std::string, std::string> declared_attributes(const Catalog& catalog) {
  std::set<const Slot*> in_use;
  for (const auto& [name, relation] : catalog.relations) {
    for (const Column& column : relation.columns) {
      if (column.slot != nullptr) in_use.insert(column.slot);
    }
  }
  std::map<std::string, std::string> changed;
  if (in_use.empty()) return changed;
  for (const std::string& column : catalog.builtins->catalog_columns.at("pg_attribute")) {
    std::string cases;
    for (const Slot* slot : in_use) {
      const std::string value = declared_value(column, *slot);
      if (!value.empty()) cases += fmt::format(" WHEN '{}' THEN '{}'", slot->domain, value);
    }
    if (!cases.empty()) changed.emplace(column, fmt::format("CASE atttypid{} ELSE {} END", cases, column));
  }
  return changed;
}

bool may_show_defaults(const Catalog& catalog, std::string_view name) {
  return !catalog.slots.empty() && is_one_of(name, {"pg_attrdef", "columns"});
}

void add_sealed_defaults(const Viewer& viewer, std::optional<Sealing>& sealing) {
  for (const auto& [name, relation] : viewer.catalog.relations) {
    for (const Column& column : relation.columns) {
      const std::string& printed = column.default_sql;
      if (!column.is_opaque() || column.is_stray || viewer.sight(column) != Sight::plain ||
          !printed.starts_with("'\\x"))
        continue;
      if (!sealing) sealing.emplace();
      const std::uint32_t type = column.value_type.oid;
      // A bare "character" has a length of one.
      const std::string name(type == type_oid::bpchar ? "bpchar" : values::type_name(type));
      sealing->defaults.try_emplace(printed,
                                    SealedDefault{{column.value_type, column.slot->size, column.slot->key},
                                                  name,
                                                  printed.substr(1, printed.find('\'', 1) - 1)});
    }
  }
}

}  // namespace trias::policy
