#include "policy/watch/footprint.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

const WatchedRelation* resolve(const Watchlist& list, const Schemas& schemas, Node range_var) {
  const std::string_view name = range_var["relname"].text();
  std::string_view schema = range_var["schemaname"].text();
  if (schema == "pg_temp" || (schema.empty() && list.ambiguous.contains(name))) {
    const auto found = schemas.find(schema.empty() ? name : "");
    if (found == schemas.end()) return nullptr;
    schema = found->second;
  }
  for (auto [entry, end] = list.relations.equal_range(name); entry != end; ++entry) {
    if (schema.empty() || entry->second.schema == schema) return &entry->second;
  }
  return nullptr;
}

NameSet every_column(const Relation* relation) {
  if (relation == nullptr) return {"*"};
  NameSet names;
  for (const Column& column : relation->columns) names.insert(column.name);
  return names;
}

NameSet columns_read(const Encounter& encounter, const References& references, bool is_alone) {
  const std::string_view alias = alias_of(encounter.use.range_var);
  const Relation* relation = encounter.known();
  NameSet names;
  if (relation == nullptr) {
    for (const Reference& reference : references.all()) {
      if (reference.length == 1 ? is_alone : reference.qualifier == alias)
        names.emplace(reference.is_star() ? "*" : reference.name);
    }
    return names;
  }
  if (takes_whole_row(references, encounter.use, *relation)) return every_column(relation);
  for (const Column& column : relation->columns) {
    if (references.may_name(alias, column.name)) names.insert(column.name);
  }
  return names;
}

NameSet columns_assigned(Node statement, const Relation* relation) {
  if (statement.is("InsertStmt") && !statement["cols"]) return every_column(relation);
  std::vector<Node> lists{statement["cols"], statement["targetList"],
                          statement["onConflictClause"]["targetList"]};
  for (const Node& clause : statement["mergeWhenClauses"].items()) {
    if (clause["values"] && !clause["targetList"]) return every_column(relation);
    lists.push_back(clause["targetList"]);
  }
  NameSet names;
  for (const Node& list : lists) {
    for (const Node& target : list.items()) names.emplace(target["name"].text());
  }
  return names;
}

void note_copied(Node copy, Encounter& encounter) {
  const std::vector<std::string> listed = copy["attlist"].texts();
  (encounter.use.is_target ? encounter.assigned : encounter.read) =
      listed.empty() ? every_column(encounter.known()) : NameSet(listed.begin(), listed.end());
}

// Under the table's own names, also where the statement goes through a view.
void note_rule(const Relation& relation, const ColumnRule& rule, bool is_read, const Viewer& viewer,
               Footprint& footprint) {
  const auto has_rule = [&](const TableRule* table) {
    return std::ranges::any_of(table->columns, [&](const ColumnRule& each) { return &each == &rule; });
  };
  const auto table = std::ranges::find_if(relation.rules, has_rule);
  if (table == relation.rules.end()) return;
  const std::string name = fmt::format("{}.{}", rule_key(**table), display_name(rule.name));
  const std::string path = fmt::format("tables.{}.columns.{}.", rule_key(**table), display_name(rule.name));
  const Sight sight = viewer.subject.sight_of(rule);
  footprint.columns.insert(name);
  if (rule.label) footprint.policy_rules.insert(path + "label");
  if (rule.mask) footprint.policy_rules.insert(path + "mask");
  if (rule.encrypt) footprint.policy_rules.insert(path + "encrypt");
  if (sight == Sight::omitted || sight == Sight::nullified) footprint.hidden.insert(name);
  if (is_read && sight == Sight::masked) footprint.masked.insert(name);
  if (is_read && sight == Sight::plain && rule.encrypt) footprint.decrypted.insert(name);
}

void note_protection(const Encounter& encounter, const Viewer& viewer, Footprint& footprint) {
  const Relation& relation = *encounter.guarded;
  for (const TableRule* table : relation.rules) {
    if (table->rows) footprint.policy_rules.insert(fmt::format("tables.{}.rows", rule_key(*table)));
  }
  for (const Column& column : relation.columns) {
    const bool is_read = encounter.read.contains(column.name);
    if (column.rule != nullptr && (is_read || encounter.assigned.contains(column.name)))
      note_rule(relation, *column.rule, is_read, viewer, footprint);
  }
  for (const ColumnRule* rule : relation.computes_on) note_rule(relation, *rule, true, viewer, footprint);
}

}  // namespace

std::vector<Encounter> find_encounters(Node statement, const Viewer* viewer, const Watchlist* list,
                                       const Schemas& schemas) {
  std::vector<Use> uses = find_uses(statement);
  const bool copies = statement.is("CopyStmt") && statement["relation"];
  if (copies) uses.push_back({statement["relation"], statement, {}, statement["is_from"].flag()});
  const References references(statement);
  std::vector<Encounter> encounters;
  for (const Use& use : uses) {
    Encounter& encounter = encounters.emplace_back(Encounter{use});
    if (viewer != nullptr) encounter.guarded = viewer->resolve(use.range_var);
    if (list != nullptr) encounter.watched = resolve(*list, schemas, use.range_var);
    if (copies) {
      note_copied(statement, encounter);
    } else if (encounter.known() != nullptr || uses.size() <= 100) {  // each costs a pass over the references
      encounter.read = columns_read(encounter, references, uses.size() == 1);
      if (use.is_target) encounter.assigned = columns_assigned(use.statement, encounter.known());
    }
  }
  return encounters;
}

void note_columns(const std::vector<Encounter>& encounters, const Viewer* viewer, Footprint& footprint) {
  for (const Encounter& encounter : encounters) {
    const Relation* known = encounter.known();
    const std::string table =
        known != nullptr ? known->display() : display_name(encounter.use.range_var["relname"].text());
    for (const NameSet* names : {&encounter.read, &encounter.assigned}) {
      for (const std::string& name : *names)
        footprint.columns.insert(fmt::format("{}.{}", table, name == "*" ? name : display_name(name)));
    }
    if (encounter.guarded != nullptr && viewer != nullptr) note_protection(encounter, *viewer, footprint);
  }
}

}  // namespace trias::policy
