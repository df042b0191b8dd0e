#include "policy/catalog/constraints.hpp"

#include <algorithm>
#include <functional>

#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

// A statement on a parent reaches its children's rows.
void for_column_and_its_parents(Catalog& catalog, Relation& table, std::string_view name,
                                const std::function<void(Column&)>& note) {
  const auto column = std::ranges::find(table.columns, name, &Column::name);
  if (column != table.columns.end()) note(*column);
  for (const std::uint32_t oid : table.parents) {
    if (catalog.by_oid.contains(oid)) for_column_and_its_parents(catalog, *catalog.by_oid[oid], name, note);
  }
}

const ColumnRule* rule_of(const Relation& table, std::string_view name) {
  const Column* column = table.column(name);
  return column != nullptr ? column->rule : nullptr;
}

void note_order(Catalog& catalog, Relation& table, const Index& index) {
  for (const std::string& key : index.keys) {
    const ColumnRule* rule = rule_of(table, key);
    // Ciphertext has no order to give away.
    if (rule == nullptr || catalog.withholds(rule)) continue;
    for_column_and_its_parents(catalog, table, key, [](Column& column) { column.is_sort_key = true; });
    for (const std::string& other : index.columns) {
      if (other == key) continue;
      for_column_and_its_parents(catalog, table, other,
                                 [&](Column& column) { column.sorted_by.insert(rule); });
    }
  }
}

void note_weighing(Catalog& catalog, Relation& table, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const ColumnRule* rule = rule_of(table, name);
    if (rule == nullptr) continue;
    for (const std::string& other : names) {
      if (other == name) continue;
      for_column_and_its_parents(catalog, table, other,
                                 [&](Column& column) { column.weighed_against.insert(rule); });
    }
  }
}

void note_link(Catalog& catalog, Node link) {
  const Relation* table = catalog.find(static_cast<std::uint32_t>(link["to"].integer()));
  if (table == nullptr || table->rule == nullptr) return;
  for (const std::string& name : link["columns"].texts()) {
    const ColumnRule* rule = rule_of(*table, name);
    if (rule == nullptr) continue;
    catalog.links.emplace(link["from"].text(),
                          Link{rule, rule_key(*table->rule) + "." + display_name(name),
                               link["on_delete"].flag(), link["on_any_update"].flag(), link["keys"].texts()});
  }
}

}  // namespace

void trace_constraints(Catalog& catalog, Node description) {
  for (const Node& node : description["relations"].items()) {
    Relation& table = *catalog.by_oid.at(static_cast<std::uint32_t>(node["oid"].integer()));
    for (const Index& index : table.indexes) note_order(catalog, table, index);
    for (const Node& names : node["weighed"].items()) note_weighing(catalog, table, names.texts());
  }
  for (const Node& link : description["links"].items()) note_link(catalog, link);
}

}  // namespace trias::policy
