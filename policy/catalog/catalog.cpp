#include "policy/catalog/catalog.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

constexpr std::string_view describe_template =
#include "policy/catalog/describe.sql.inc"
    ;

std::string names_array(const std::vector<const TableRule*>& rules) {
  std::vector<std::string> names;
  names.reserve(rules.size());
  for (const TableRule* rule : rules) names.push_back(quote_literal(rule->name.name));
  return fmt::format("ARRAY[{}]::name[]", fmt::join(names, ","));
}

// For each name, the facts that a rewrite of it relies on.
using Facts = std::map<std::string, NameSet>;

Facts facts_of(const Catalog* catalog, bool only_protection) {
  Facts facts;
  if (catalog == nullptr) return facts;
  for (const auto& [name, relation] : catalog->relations) {
    const auto add = [&facts, &relation = relation](const auto& what, const auto& detail) {
      facts[relation.name].insert(fmt::format("{}\n{}\n{}", relation.schema, what, detail));
    };
    for (const Column& column : relation.columns) {
      if (column.rule != nullptr) add(column.name, fmt::ptr(column.rule));
      if (!only_protection) add(column.name, column.type);
      if (column.slot != nullptr) add(column.name, fmt::format("slot {}", column.slot->id));
      if (column.is_sort_key || !column.sorted_by.empty()) add(column.name, column.sorted_by.size());
      for (const ColumnRule* rule : column.weighed_against) add("weighs " + column.name, fmt::ptr(rule));
    }
    for (const ColumnRule* rule : relation.computes_on) add("computes on", fmt::ptr(rule));
    if (relation.labelled) add("labelled", relation.bypasses_labels);
    if (!only_protection) add(catalog->ambiguous.contains(name), relation.definition);
  }
  for (const auto& [name, routine] : catalog->privileged) facts[name].insert(routine.digest);
  for (const auto& [name, call] : catalog->indirect) facts[name].insert("calls " + call.routine);
  for (const auto& [name, link] : catalog->links) {
    facts[name].insert(fmt::format("sets off {} {} {} {}", fmt::ptr(link.rule), link.on_delete,
                                   link.on_any_update, fmt::join(link.keys, ",")));
  }
  return facts;
}

void add_gains(const Facts& before, const Facts& after, NameSet& names) {
  for (const auto& [name, facts] : after) {
    const auto known = before.find(name);
    if (known == before.end() || !std::ranges::includes(known->second, facts)) names.insert(name);
  }
}

}  // namespace

const Column* Relation::column(std::string_view wanted) const {
  const auto found = std::ranges::find(columns, wanted, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

bool Relation::has_slot(bool trusted) const {
  return std::ranges::any_of(
      columns, [&](const Column& each) { return each.slot != nullptr && each.slot->trusted == trusted; });
}

std::string Relation::display() const { return display_name(schema) + "." + display_name(name); }

std::string Relation::sql_name() const { return quote_name(schema) + "." + quote_name(name); }

const Relation* Catalog::find(std::string_view schema, std::string_view name) const {
  for (auto [entry, end] = relations.equal_range(name); entry != end; ++entry) {
    if (entry->second.schema == schema) return &entry->second;
  }
  return nullptr;
}

const Relation* Catalog::find(std::uint32_t oid) const {
  const auto found = by_oid.find(oid);
  return found == by_oid.end() ? nullptr : found->second;
}

std::vector<const TableRule*> rules_for(const Policy& policy, std::string_view database, bool is_default) {
  std::vector<const TableRule*> rules;
  for (const TableRule& rule : policy.tables) {
    if (rule.name.database.empty() ? is_default : rule.name.database == database) rules.push_back(&rule);
  }
  return rules;
}

std::string rule_key(const TableRule& rule) {
  return ObjectName{{}, rule.name.schema, rule.name.name}.display();
}

std::string describe_query(const std::vector<const TableRule*>& rules) {
  std::string rows = "VALUES ('', '', '')";
  for (const TableRule* rule : rules) {
    rows += fmt::format(", ({}, {}, {})", quote_literal(rule_key(*rule)), quote_literal(rule->name.schema),
                        quote_literal(rule->name.name));
  }
  // The later place is filled first, so that no name from the policy is ever searched.
  std::string query(describe_template);
  query.replace(query.rfind(":names"), std::string_view(":names").size(), names_array(rules));
  return query.replace(query.find("(:rules)") + 1, std::string_view(":rules").size(), rows);
}

std::string fingerprint_query(const std::vector<const TableRule*>& rules) {
  return fmt::format("SELECT trias_private.fingerprint({})", names_array(rules));
}

CatalogChange compare_catalogs(const Catalog* before, const Catalog& after) {
  CatalogChange change;
  add_gains(facts_of(before, true), facts_of(&after, true), change.tightened);
  const Facts old_facts = facts_of(before, false);
  const Facts new_facts = facts_of(&after, false);
  add_gains(old_facts, new_facts, change.changed);
  add_gains(new_facts, old_facts, change.changed);
  return change;
}

}  // namespace trias::policy
