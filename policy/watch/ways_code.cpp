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
    if (tokens.is_name(index) || tokens.has_kind(index, TokenKind::symbol))
      words.emplace(tokens.spelling(index));
    if (!tokens.has_kind(index, TokenKind::string) || quoting == max_quoting) continue;
    std::string inner(tokens.source(index));
    std::ranges::replace_if(inner, [](char each) { return each == '\'' || each == '$'; }, ' ');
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

template <typename Map, typename Key>
void add_from(const Map& known, const Key& key, Reach& reach) {
  if (const auto found = known.find(key); found != known.end())
    reach.insert(found->second.begin(), found->second.end());
}

Reach reach_by(const Watchlist& list, const NameSet& words, const NameSet& actions) {
  Reach reach;
  for (const std::string& word : words) {
    reach.merge(list.set_off_by(word, actions));
    for (auto [entry, end] = list.relations.equal_range(word); entry != end; ++entry) {
      for (const Source& source : entry->second.sources) {
        for (const std::string& action : actions) reach.emplace(source.watch, action);
      }
    }
  }
  return reach;
}

template <typename Map>
bool grow(Map& known, const typename Map::key_type& key, const Reach& reach) {
  if (reach.empty()) return false;
  Reach& own = known[key];
  const std::size_t before = own.size();
  own.insert(reach.begin(), reach.end());
  return own.size() > before;
}

bool follow_link(Watchlist& list, Node link) {
  const std::string name(link["name"].text());
  const NameSet actions = link["does"] ? NameSet{std::string(link["does"].text())} : NameSet();
  const Reach reach = reach_by(list, {std::string(link["uses"].text())}, actions);
  if (!link["event"]) return grow(list.on_use, name, reach);
  return grow(list.on_write, {name, std::string(link["event"].text())}, reach);
}

}  // namespace

Reach Watchlist::set_off_by(const std::string& name, const NameSet& actions) const {
  Reach reach;
  add_from(on_use, name, reach);
  for (const char* event : {"insert", "update", "delete", "truncate"}) {
    if (actions.contains(event) || (actions.contains("merge") && event != std::string_view("truncate")))
      add_from(on_write, std::pair<std::string, std::string>(name, event), reach);
  }
  return reach;
}

Reach Watchlist::reach_of(std::string_view code) const {
  const NameSet words = words_of(code);
  return reach_by(*this, words, actions_in(words));
}

void follow_code(Watchlist& list, Node routines, Node links) {
  std::vector<std::pair<std::string, NameSet>> bodies;
  for (const Node& routine : routines.items()) {
    const auto& [name, words] = bodies.emplace_back(routine["name"].text(), words_of(routine["body"].text()));
    if (words.contains("execute")) list.on_use[name].emplace(any_table, "");
  }
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const auto& [name, words] : bodies)
      has_grown |= grow(list.on_use, name, reach_by(list, words, actions_in(words)));
    for (const Node& link : links.items()) has_grown |= follow_link(list, link);
  }
}

}  // namespace trias::policy
