// Code is judged by its words alone, those in its strings too, so this errs only by reaching too much.
#include <algorithm>
#include <utility>

#include "policy/sql/syntax.hpp"
#include "policy/watch/ways.hpp"

namespace trias::policy {
namespace {

constexpr int max_quoting = 3;

void add_words(std::string_view code, NameSet& words, int quoting = 0) {
  const Tokens tokens(code);
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens.is_name(index)) words.emplace(tokens.spelling(index));
    if (!tokens.has_kind(index, TokenKind::string) || quoting == max_quoting) continue;
    std::string inner(tokens.source(index));
    std::ranges::replace_if(
        inner, [](char each) { return each == '\'' || each == '$'; }, ' ');
    add_words(inner, words, quoting + 1);
  }
}

NameSet words_of(std::string_view code) {
  NameSet words;
  add_words(code, words);
  return words;
}

NameSet actions_in(const NameSet& words) {
  NameSet actions;
  for (const char* verb : {"insert", "update", "delete", "merge", "truncate"}) {
    if (words.contains(verb)) actions.insert(verb);
  }
  const NameSet reading{"select", "perform", "returning", "table"};
  if (actions.empty() || first_common(reading, words) != nullptr) actions.insert("select");
  return actions;
}

void add_from(const std::map<std::string, Reach, std::less<>>& known, std::string_view name, Reach& reach) {
  if (const auto found = known.find(name); found != known.end())
    reach.insert(found->second.begin(), found->second.end());
}

Reach reach_by(const Watchlist& list, const NameSet& words, const NameSet& actions) {
  Reach reach;
  const bool writes = actions.size() > actions.count("select");
  for (const std::string& word : words) {
    add_from(list.on_use, word, reach);
    if (writes) add_from(list.on_write, word, reach);
    for (auto [entry, end] = list.relations.equal_range(word); entry != end; ++entry) {
      for (const Source& source : entry->second.sources) {
        for (const std::string& action : actions) reach.emplace(source.watch, action);
      }
    }
  }
  return reach;
}

bool grow(std::map<std::string, Reach, std::less<>>& known, std::string_view name, const Reach& reach) {
  if (reach.empty()) return false;
  Reach& own = known[std::string(name)];
  const std::size_t before = own.size();
  own.insert(reach.begin(), reach.end());
  return own.size() > before;
}

bool follow_link(Watchlist& list, Node link) {
  const std::string_view name = link["name"].text();
  const std::string_view target = link[link["calls"] ? "calls" : "uses"].text();
  Reach reach;
  add_from(list.on_use, target, reach);
  if (link["on_write"].flag()) {
    if (link["uses"]) reach = reach_by(list, {std::string(target)}, {"insert", "update", "delete"});
    return grow(list.on_write, name, reach);
  }
  // A write to a view is one to its table.
  Reach written;
  add_from(list.on_write, target, written);
  const bool has_grown = grow(list.on_write, name, written);
  const bool is_newly_dynamic = list.dynamic.contains(target) && list.dynamic.emplace(name).second;
  return grow(list.on_use, name, reach) || has_grown || is_newly_dynamic;
}

}  // namespace

Reach Watchlist::reach_of(std::string_view code) const {
  const NameSet words = words_of(code);
  return reach_by(*this, words, actions_in(words));
}

void follow_code(Watchlist& list, Node routines, Node links) {
  std::vector<std::pair<std::string_view, NameSet>> bodies;
  for (const Node& routine : routines.items())
    bodies.emplace_back(routine["name"].text(), words_of(routine["body"].text()));
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const auto& [name, words] : bodies) {
      has_grown |= grow(list.on_use, name, reach_by(list, words, actions_in(words)));
      if (words.contains("execute") || first_common(words, list.dynamic) != nullptr)
        has_grown |= list.dynamic.emplace(name).second;
    }
    for (const Node& link : links.items()) has_grown |= follow_link(list, link);
  }
}

}  // namespace trias::policy
