#include <algorithm>

#include "policy/catalog/references.hpp"
#include "policy/refusal.hpp"
#include "policy/rewrite/uses.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/syntax.hpp"
#include "policy/watch/ways.hpp"

namespace trias::policy {
namespace {

// Whether each of its rows shows one row of each table that it reads directly.
bool keeps_rows(Node select) {
  bool keeps = true;
  select.for_each_child([&](std::string_view field, Node) {
    keeps = keeps && is_one_of(field, {"targetList", "fromClause", "whereClause", "sortClause", "limitCount",
                                       "limitOffset", "lockingClause"});
  });
  return keeps;
}

void merge(std::vector<Source>& sources, Source added) {
  const auto same = std::ranges::find(sources, added.watch, &Source::watch);
  if (same == sources.end()) return sources.push_back(std::move(added));
  if (same->is_part) return;
  // One of the view's rows then shows two of the table's.
  for (Source* source : {&*same, &added}) {
    for (const auto& [column, own] : source->passes) same->computes_on.insert(column);
  }
  same->computes_on.merge(added.computes_on);
  same->passes.clear();
}

class Follower {
 public:
  explicit Follower(Watchlist& list) : list_(list) {}

  void follow(WatchedRelation& view) {
    if (view.definition.empty() || !seen_.insert(view.oid).second) return;
    const Tokens tokens(view.definition);
    try {
      const ParseTree tree(tokens);
      const Node select = tree.statements().at(0);
      const References references(select);
      for (const Use& use : find_uses(select)) {
        for (WatchedRelation* read : named(use.range_var["relname"].text())) {
          if (read == &view || read->schema != use.range_var["schemaname"].text()) continue;
          follow(*read);
          const bool is_direct = view.is_view() && keeps_rows(select) && use.statement == select;
          for (const Source& source : read->sources)
            merge(view.sources, seen_through(source, use, *read, references, is_direct));
        }
      }
    } catch (const Refusal&) {
      follow_blindly(view, Mentions(tokens));
    }
  }

 private:
  std::vector<WatchedRelation*> named(std::string_view name) {
    std::vector<WatchedRelation*> found;
    for (auto [entry, end] = list_.relations.equal_range(name); entry != end; ++entry)
      found.push_back(&entry->second);
    return found;
  }

  static Source seen_through(const Source& inner, const Use& use, const Relation& read,
                             const References& references, bool is_direct) {
    Source outer{.watch = inner.watch, .computes_on = inner.computes_on};
    const std::string_view alias = alias_of(use.range_var);
    const bool whole_row = takes_whole_row(references, use, read);
    const std::vector<Node> targets = use.statement["targetList"].items();
    for (const auto& entry : inner.passes) {
      const auto is_it = [&](const Reference& reference) { return reference.may_name(alias, entry.second); };
      const auto target = std::ranges::find_if(
          targets, [&](Node each) { return each["val"].is("ColumnRef") && is_it(Reference(each["val"])); });
      const bool is_passed = is_direct && !whole_row && target != targets.end();
      if (is_passed)
        outer.passes.emplace(entry.first, (*target)["name"] ? (*target)["name"].text() : entry.second);
      if (whole_row || references.joins_using(entry.second) ||
          std::ranges::count_if(references.all(), is_it) > (is_passed ? 1 : 0))
        outer.computes_on.insert(entry.first);
    }
    return outer;
  }

  // For a definition in syntax that the parser doesn't know.
  void follow_blindly(WatchedRelation& view, const Mentions& mentions) {
    for (const std::string& name : mentions.names) {
      for (WatchedRelation* read : named(name)) {
        if (read == &view) continue;
        follow(*read);
        for (const Source& source : read->sources) {
          merge(view.sources, {.watch = source.watch});
          merge(view.sources, source);
        }
      }
    }
  }

  Watchlist& list_;
  std::set<std::uint32_t> seen_;
};

}  // namespace

void follow_views(Watchlist& list) {
  Follower follower(list);
  for (auto& [name, relation] : list.relations) follower.follow(relation);
}

}  // namespace trias::policy
