#include "policy/watch/watchlist.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/sql/quote.hpp"
#include "policy/watch/triggers.hpp"
#include "policy/watch/ways.hpp"

namespace trias::policy {
namespace {

constexpr std::string_view watchlist_template =
#include "policy/watch/watchlist.sql.inc"
    ;

WatchedRelation read_relation(Node described) {
  WatchedRelation relation;
  relation.oid = described["oid"].integer();
  relation.schema = described["schema"].text();
  relation.name = described["name"].text();
  relation.kind = described["kind"].text().at(0);
  relation.definition = described["definition"].text();
  relation.is_partition = described["partition"].flag();
  for (const std::string& trigger : described["triggers"].texts()) relation.triggers.insert(trigger);
  Source whole;
  for (const Node& column : described["columns"].items()) {
    const std::string name(column["name"].text());
    relation.columns.push_back({.name = name, .type = std::string(column["type"].text())});
    whole.passes.emplace(name, name);
  }
  std::set<std::int64_t> part_of;
  for (const Node& watch : described["part_of"].items()) part_of.insert(watch.integer());
  for (const Node& watch : described["holds"].items()) {
    whole.watch = watch.integer();
    whole.is_part = part_of.contains(watch.integer());
    relation.sources.push_back(whole);
  }
  return relation;
}

std::string column_fault(const WatchRule& rule, const Relation& table) {
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) names.push_back(column.name);
  for (const NameSet* wanted : {&rule.columns, &rule.condition.columns()}) {
    for (const std::string& name : *wanted) {
      if (table.column(name) != nullptr) continue;
      const std::string near = suggest(name, names);
      return fmt::format("{} has no column {}{}{}", table.display(), display_name(name),
                         near.empty() ? "" : "; ", near);
    }
  }
  for (const std::string& name : rule.condition.columns()) {
    if (table.column(name)->type.empty())
      return fmt::format("the engine has no key to the encrypted column {}", display_name(name));
  }
  return {};
}

void judge(Watch& watch, const Relation& table, const WatchBinding& binding) {
  watch.exists = true;
  watch.fault = column_fault(watch.rule, table);
  if (!watch.fault.empty() || watch.rule.digest.empty()) return;
  watch.check = "SELECT WHERE " + watch.rule.condition.sql([&](const std::string& name) {
    return fmt::format("CAST(NULL AS {})", table.column(name)->type);
  });
  watch.fault = binding.find_fault(watch.check);
}

// The audit administrator could otherwise learn protected values from when the rule fires.
void require_approval(Watch& watch, const Relation& relation, const Catalog* catalog) {
  if (watch.rule.digest.empty() || catalog == nullptr ||
      catalog->policy->approved.contains(watch.rule.digest))
    return;
  const bool shows_protected = catalog->copies.contains(relation.name) ||
                               (relation.is_view() && catalog->indirect.contains(relation.name));
  if (catalog->find(relation.oid) == nullptr && !shows_protected) return;
  watch.needs_approval = true;
  if (!watch.fault.empty()) return;
  watch.fault =
      "a condition on a protected table needs the security administrator's approval: " + watch.rule.digest;
}

void note_triggers(Watchlist& list) {
  for (const auto& [name, relation] : list.relations) {
    for (const Source& source : relation.sources) {
      Watch& watch = list.watches[source.watch];
      if (source.is_part && relation.kind != 'p' && !is_served(watch, relation)) watch.has_triggers = false;
    }
  }
}

}  // namespace

std::string watch_fingerprint_query(const std::vector<WatchRule>& rules) {
  NameSet names;
  for (const WatchRule& rule : rules) names.insert(quote_literal(rule.table.name));
  return fmt::format("SELECT trias_private.watch_fingerprint(ARRAY[{}]::name[])", fmt::join(names, ", "));
}

std::string watchlist_query(const std::vector<WatchRule>& rules) {
  std::string rows = "VALUES (0, '', '')";
  for (std::size_t index = 0; index < rules.size(); ++index) {
    const ObjectName& table = rules[index].table;
    rows += fmt::format(", ({}, {}, {})", index, quote_literal(table.schema), quote_literal(table.name));
  }
  // The later place is filled first, so that no rule's text is ever searched.
  std::string query(watchlist_template);
  query.replace(query.find(":fingerprint"), std::string_view(":fingerprint").size(),
                watch_fingerprint_query(rules));
  return query.replace(query.find("(:tables)") + 1, std::string_view(":tables").size(), rows);
}

std::shared_ptr<const Watchlist> bind_watchlist(const WatchBinding& binding, std::string_view description) {
  const Document document(description);
  auto list = std::make_shared<Watchlist>();
  list->fingerprint = document.root()["fingerprint"].text();
  for (const WatchRule& rule : binding.rules) list->watches.push_back({.rule = rule, .has_triggers = true});
  for (const Node& described : document.root()["relations"].items()) {
    const WatchedRelation& relation =
        list->relations.emplace(described["name"].text(), read_relation(described))->second;
    if (described["homonyms"].flag()) list->ambiguous.insert(relation.name);
    for (const Node& watch : described["named_by"].items())
      judge(list->watches.at(watch.integer()), relation, binding);
  }
  for (const Node& described : document.root()["relations"].items()) {
    if (!described["on_workers"].flag()) continue;
    for (const Node& number : described["holds"].items()) {
      Watch& watch = list->watches.at(number.integer());
      if (watch.rule.is_fine_grained())
        watch.fault = "Citus's workers can't report which rows a statement reads or changes";
    }
  }
  for (const auto& [name, relation] : list->relations) {
    for (const Source& source : relation.sources)
      require_approval(list->watches[source.watch], relation, binding.catalog);
  }
  for (const std::string& type : document.root()["types"].texts()) list->types.insert(type);
  note_triggers(*list);
  follow_views(*list);
  follow_code(*list, document.root()["routines"], document.root()["links"]);
  return list;
}

}  // namespace trias::policy
