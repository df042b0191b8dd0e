#include "policy/catalog/citus.hpp"

#include <algorithm>

#include "policy/rewrite/masks.hpp"

namespace trias::policy {
namespace {

// Citus prints a query for its workers without pg_catalog, and they read it under the account's search path.
// Returns whether a mask reads a real value.
bool trust_masks(Catalog& catalog, const Relation& table) {
  bool reads = false;
  for (const Column& column : table.columns) {
    if (column.rule == nullptr || !column.rule->mask || !depends_on_value(*column.rule->mask)) continue;
    const std::string sql = seen_value_sql(Sight::masked, column, "NULL");
    const Mentions mask{Tokens(sql)};
    catalog.trusted_mentions.names.insert_range(mask.names);
    catalog.trusted_mentions.calls.insert_range(mask.calls);
    reads = true;
  }
  return reads;
}

void bind_distributed(Catalog& catalog, Relation& table, Node shards) {
  const auto refuse = [&](const std::string& fault, std::string help) {
    if (table.fault.empty()) table.fault = table.display() + fault;
    catalog.problems.push_back({table.rule->place, table.display() + fault, std::move(help)});
  };
  // A routine that runs on a worker could read one.
  for (const std::string& name : shards["shards"].texts()) catalog.protected_names.insert(name);
  if (trust_masks(catalog, table) && shards["other_text"].flag()) {
    refuse(" has a mask that a worker could compute with another type named text",
           "Give the type, table or view of that name another.");
  }
  if (table.labelled) catalog.labelled_on_workers.insert(table.display());
  if (shards["on_coordinator"].flag()) {
    refuse(
        " has a shard on the coordinator, where a client could read it by name",
        "Keep its shards on workers. A reference table has one there if the coordinator is in pg_dist_node.");
  }
  if (const Column* key = table.column(shards["key"].text()); key != nullptr && key->rule != nullptr) {
    refuse(" is distributed by a protected column, so the order of its rows would reveal it",
           "Distribute it by another column.");
  }
  if (table.labelled && table.own_row_security) {
    refuse(" has row security of its own, which on a shard would widen the labels' and not narrow it",
           "Drop its policies and disable its row security.");
  }
}

// Some of Citus's plans don't say which column a result is, so the client would be sent ciphertext. That
// holds for a table that isn't distributed too, once it is joined with one that is.
void refuse_encryption(Catalog& catalog) {
  for (const TableRule* rule : catalog.rules) {
    if (std::ranges::none_of(rule->columns, [](const ColumnRule& each) { return each.encrypt.has_value(); }))
      continue;
    catalog.problems.push_back({rule->place, "Trias can't encrypt columns in a database that has Citus",
                                "Mask or label them instead."});
  }
}

}  // namespace

void bind_citus(Catalog& catalog, Node description) {
  for (const Node& shards : description["tables"].items()) {
    const auto table = catalog.by_oid.find(static_cast<std::uint32_t>(shards["oid"].integer()));
    if (table != catalog.by_oid.end() && table->second->rule != nullptr)
      bind_distributed(catalog, *table->second, shards);
  }
  for (const std::string& name : description["functions"].texts()) catalog.citus_functions.insert(name);
  if (!catalog.citus_functions.empty()) refuse_encryption(catalog);
  // They show the shards' statistics and locks.
  for (const std::string& name : description["views"].texts()) {
    catalog.tainted.insert(name);
    catalog.protected_names.insert(name);
  }
}

}  // namespace trias::policy
