// Matches a policy's names with what the engine describes.
#include <fmt/format.h>

#include <algorithm>

#include "policy/catalog/catalog.hpp"
#include "policy/catalog/citus.hpp"
#include "policy/catalog/constraints.hpp"
#include "policy/catalog/encryption.hpp"
#include "policy/catalog/stored_code.hpp"
#include "policy/catalog/views.hpp"
#include "policy/refusal.hpp"
#include "policy/rewrite/masks.hpp"
#include "policy/rewrite/row_label.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

std::uint32_t oid_in(Node node) { return static_cast<std::uint32_t>(node.integer()); }

std::vector<std::uint32_t> oids(Node list) {
  std::vector<std::uint32_t> all;
  for (const Node& item : list.items()) all.push_back(oid_in(item));
  return all;
}

Slot read_slot(Node node) {
  return {.id = static_cast<int>(node["id"].integer()),
          .key = oid_in(node["key"]),
          .key_check = std::string(node["key_check"].text()),
          .deterministic = node["deterministic"].flag(),
          .trusted = node["trusted"].flag(),
          .domain = oid_in(node["domain"]),
          .stored = oid_in(node["stored"]),
          .type = {oid_in(node["type"]), static_cast<std::int32_t>(node["typmod"].integer())},
          .size = static_cast<int>(node["size"].integer()),
          .storage = node["storage"].text().at(0),
          .collation = oid_in(node["collation"])};
}

Column read_column(Node node, const Catalog& catalog) {
  Column column;
  column.name = node["name"].text();
  column.number = static_cast<int>(node["number"].integer());
  column.type = node["type"].text();
  column.type_name = node["type_name"].text();
  column.category = node["category"].text().at(0);
  column.value_type = {oid_in(node["type_oid"]), static_cast<std::int32_t>(node["typmod"].integer())};
  column.collation = node["collation"].text();
  column.default_sql = node["default"].text();
  if (const auto slot = catalog.slots.find(static_cast<int>(node["slot"].integer()));
      slot != catalog.slots.end())
    column.slot = &slot->second;
  column.domain = node["domain"].flag();
  column.identity = node["identity"].flag();
  column.inexact = node["inexact"].flag();
  column.computed_on_by = node["computed_on_by"].text();
  for (const Node& key : node["refers_to"].items())
    column.refers_to.emplace_back(oid_in(key.items().at(0)), key.items().at(1).integer());
  column.generated = node["generated"].flag();
  column.partitions = node["partitions"].flag();
  column.bound_to = node["bound_to"].text();
  // A client's search path must not decide which type a mask is cast to. SQL's own spellings are keywords.
  const bool keyword = !column.type.starts_with(column.type_name) && column.category != 'A';
  const bool spelled = column.type_name.starts_with("time") || column.type_name == "numeric" ||
                       column.type_name == "interval" || column.type_name == "bit" ||
                       column.type_name == "bool";
  if (node["type_schema"].text() == "pg_catalog" && !keyword && !spelled && column.category != 'A') {
    column.type = "pg_catalog." + column.type;
  }
  return column;
}

Relation read_relation(Node node, const Catalog& catalog) {
  Relation relation;
  relation.oid = oid_in(node["oid"]);
  relation.schema = node["schema"].text();
  relation.name = node["name"].text();
  relation.kind = node["kind"].text().at(0);
  relation.owner = node["owner"].text();
  relation.bound_to = node["bound_to"].text();
  relation.installed_label = node["installed_label"].text();
  relation.guard_intact = node["guard_intact"].flag();
  relation.own_row_security = node["own_row_security"].flag();
  relation.has_own_policies = node["has_own_policies"].flag();
  relation.had_row_security = node["had_row_security"].flag();
  relation.had_force = node["had_force"].flag();
  relation.has_default_partition = node["has_default_partition"].flag();
  relation.parts = node["parts"].texts();
  relation.parents = oids(node["parents"]);
  relation.definition = node["definition"].text();
  relation.sources = oids(node["reads"]);
  relation.bypasses_labels = relation.is_view() && node["owner_bypasses"].flag();
  for (const Node& column : node["columns"].items()) relation.columns.push_back(read_column(column, catalog));
  for (const Node& index : node["indexes"].items()) {
    relation.indexes.push_back({oid_in(index["oid"]), std::string(index["name"].text()),
                                index["primary"].flag(), index["unique"].flag(), index["plain"].flag(),
                                index["leakproof"].flag(), index["columns"].texts(), index["keys"].texts()});
  }
  return relation;
}

class Binder {
 public:
  Binder(Catalog& catalog, Node description) : catalog_(catalog), description_(description) {
    for (const TableRule* rule : catalog.rules) {
      if (!rules_.emplace(rule_key(*rule), rule).second) {
        catalog_.problems.push_back({rule->place, "table " + rule->name.display() + " is listed twice",
                                     "A name without a database means the default database."});
      }
      catalog_.protected_names.insert(rule->name.name);
    }
  }

  void bind() {
    for (const Node& node : description_["relations"].items()) add_relation(node);
    for (auto& [oid, relation] : catalog_.by_oid) inherit_rule(*relation);
    for (auto& [oid, relation] : catalog_.by_oid) {
      if (relation->rule != nullptr) bind_table(*relation);
    }
    for (const TableRule* rule : catalog_.rules) {
      if (!found_.contains(rule) && !rule->pending) {
        catalog_.missing.push_back({rule->place, "there is no table " + rule->name.display(),
                                    "Set pending: true to protect a table from the moment it is created."});
      }
    }
  }

 private:
  const TableRule* rule_named(std::string_view key) const {
    const auto found = rules_.find(key);
    return found == rules_.end() ? nullptr : found->second;
  }

  void add_relation(Node node) {
    Relation read = read_relation(node, catalog_);
    std::string name = read.name;
    Relation& relation = catalog_.relations.emplace(std::move(name), std::move(read))->second;
    catalog_.by_oid[relation.oid] = &relation;
    if (node["homonyms"].flag() || node["temporary"].flag()) catalog_.ambiguous.insert(relation.name);
    const TableRule* named = rule_named(node["named_by"].text());
    relation.rule = named != nullptr ? named : rule_named(relation.bound_to);
    if (named != nullptr) named_.insert(relation.oid);
    if (relation.rule != nullptr) found_.insert(relation.rule);
  }

  void inherit_rule(Relation& table) {
    for (const std::uint32_t oid : table.parents) {
      const auto parent = catalog_.by_oid.find(oid);
      if (parent == catalog_.by_oid.end()) continue;
      inherit_rule(*parent->second);
      if (!named_.contains(table.oid) && parent->second->rule != nullptr) table.rule = parent->second->rule;
    }
  }

  void refuse(Relation& table, Place place, const std::string& message, std::string help) {
    if (table.fault.empty()) table.fault = message;
    catalog_.problems.push_back({place, message, std::move(help)});
  }

  void bind_table(Relation& table) {
    const TableRule& rule = *table.rule;
    table.rules = {&rule};
    table.labelled = rule.rows.has_value();
    catalog_.protected_names.insert(table.name);
    for (const Index& index : table.indexes) {
      if (!index.plain) catalog_.supports.insert(index.name);
    }
    const std::string_view kinds = table.labelled ? "rp" : "rpmf";
    if (!kinds.contains(table.kind)) {
      refuse(table, rule.place, table.display() + " is not a table",
             "Protect the tables behind it: their rules hold in every view.");
      return;
    }
    for (const std::uint32_t oid : table.parents) {
      const Relation* parent = catalog_.find(oid);
      if (parent != nullptr && parent->rule == &rule) continue;
      refuse(table, rule.place,
             table.display() + " can be read through a parent table that this rule doesn't cover",
             "Protect the topmost table: its partitions and children follow.");
    }
    for (const ColumnRule& column : rule.columns) bind_column(table, column);
    if (table.labelled) bind_rows(table);
  }

  // A partition's columns are numbered differently, so it follows its parent by name.
  bool was_bound(const Relation& table, const Column& column, std::string_view name) const {
    if (column.bound_to == name) return true;
    return std::ranges::any_of(table.parents, [&](std::uint32_t oid) {
      const Relation* parent = catalog_.find(oid);
      const Column* inherited = parent != nullptr ? parent->column(column.name) : nullptr;
      return inherited != nullptr && was_bound(*parent, *inherited, name);
    });
  }

  void bind_column(Relation& table, const ColumnRule& rule) {
    std::vector<std::string> names;
    bool found = false;
    for (Column& column : table.columns) {
      names.push_back(display_name(column.name));
      if (column.name != rule.name && (column.rule != nullptr || !was_bound(table, column, rule.name)))
        continue;
      found = true;
      column.rule = &rule;
      column.policy_name = rule.name;
      const std::string name = table.display() + "." + display_name(column.name);
      if (column.partitions) {
        refuse(table, rule.place, name + " is a partition key, so its partitions' names would reveal it",
               "Protect the rows with labels instead.");
      }
      if (const std::string misfit = rule.mask ? mask_misfit(*rule.mask, column) : ""; !misfit.empty()) {
        refuse(table, rule.mask->place,
               fmt::format("this mask doesn't fit {}, of type {}", name, column.type), misfit);
      }
    }
    if (found || rule.pending || !table.parents.empty()) return;
    const std::string near = suggest(display_name(rule.name), names);
    catalog_.missing.push_back({rule.place,
                                fmt::format("{} has no column {}", table.display(), display_name(rule.name)),
                                near.empty() ? "Set pending: true if it will be added later." : near});
  }

  void bind_rows(Relation& table) {
    try {
      for (const std::string& name : label_inputs(*table.rule->rows)) {
        auto column = std::ranges::find_if(table.columns,
                                           [&](const Column& each) { return was_bound(table, each, name); });
        if (column == table.columns.end()) column = std::ranges::find(table.columns, name, &Column::name);
        if (column != table.columns.end() && column->rule == nullptr) column->policy_name = name;
      }
      const std::string label = label_sql(table, catalog_.policy->labels, {});
      if (table.fault.empty() && (!table.guard_intact || table.installed_label != label)) {
        table.fault =
            "the row security that Trias installed on " + table.display() + " is missing or altered";
      }
    } catch (const Refusal& refusal) {
      refuse(table, table.rule->rows->place, refusal.what(), refusal.hint);
    }
  }

  Catalog& catalog_;
  Node description_;
  std::map<std::string, const TableRule*, std::less<>> rules_;
  std::set<const TableRule*> found_;
  std::set<std::uint32_t> named_;
};

// Reading a parent reads its children.
void spread_faults(Catalog& catalog, const Relation& table) {
  for (const std::uint32_t oid : table.parents) {
    const auto parent = catalog.by_oid.find(oid);
    if (parent == catalog.by_oid.end() || !parent->second->fault.empty()) continue;
    parent->second->fault = table.fault;
    spread_faults(catalog, *parent->second);
  }
}

}  // namespace

std::shared_ptr<const Catalog> bind_catalog(const Binding& binding, std::string_view description) {
  const Document document(description);
  const Node root = document.root();
  auto catalog = std::make_shared<Catalog>();
  catalog->policy = binding.policy;
  catalog->rules = rules_for(*binding.policy, binding.database, binding.is_default);
  catalog->fingerprint = root["fingerprint"].text();
  catalog->builtins = binding.builtins;
  catalog->is_bundled = binding.is_bundled;
  catalog->trusts_engine = binding.is_bundled || binding.policy->trusted_engine;
  catalog->conversions = root["conversions"].integer();
  for (const Node& node : root["slots"].items()) {
    const Slot slot = read_slot(node);
    catalog->slots[slot.id] = slot;
  }
  for (const std::string& name : root["referenced"].texts()) catalog->referenced.insert(name);
  for (const char* list : {"types", "sequences"}) {
    for (const std::string& name : root[list].texts()) catalog->supports.insert(name);
  }
  Binder(*catalog, root).bind();
  bind_citus(*catalog, root["citus"]);
  mark_strays(*catalog, binding.approvals, false);
  for (const auto& [oid, relation] : catalog->by_oid) {
    if (!relation->fault.empty()) spread_faults(*catalog, *relation);
  }
  trace_constraints(*catalog, root);
  for (const Node& cascade : root["cascades"].items()) {
    if (const Relation* table = catalog->find(static_cast<std::uint32_t>(cascade["to"].integer())))
      catalog->cascades.emplace(cascade["from"].text(), table->display());
  }
  trace_views(*catalog);
  mark_strays(*catalog, binding.approvals, true);
  // With no rules, the database is only waiting for its last columns to be decrypted.
  if (!catalog->rules.empty()) review_stored_code(*catalog, binding, root);
  check_encryption(*catalog);
  return catalog;
}

}  // namespace trias::policy
