#include "policy/sql/mentions.hpp"

#include <vector>

#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

void add(NameSet& set, std::string_view name) {
  if (!set.contains(name)) set.emplace(name);
}

bool is_keyword(const Tokens& tokens, std::size_t index, Words words) {
  return is_one_of(tokens, index, words) && !tokens.is(index - 1, ".");
}

bool leads_to_target(const Tokens& tokens, std::size_t index) {
  return is_keyword(tokens, index, {"into", "update", "copy", "truncate", "lock"}) &&
         !is_one_of(tokens, index - 1, {"for", "key"});
}

// Whether a table's name could start at this token.
bool starts_relation(const Tokens& tokens, std::size_t index, bool in_from_list) {
  if (is_keyword(tokens, index, {"select", "with", "table", "only", "lateral"})) return false;
  if (tokens.is(index, "set") && tokens.is(index - 1, "update")) return false;
  if (is_keyword(tokens, index - 1, {"from", "join", "using", "table", "only"})) return true;
  if (leads_to_target(tokens, index - 1)) return true;
  return (in_from_list && is_one_of(tokens, index - 1, {",", "("})) ||
         (tokens.is(index - 1, "(") && tokens.is(index - 2, "only"));
}

bool opens_from_item(const Tokens& tokens, std::size_t bracket) {
  return is_one_of(tokens, bracket - 1, {"from", "join", "using", ",", "("});
}

}  // namespace

Mentions::Mentions(const Tokens& tokens) {
  std::vector<bool> in_from_list{false};  // for each open bracket
  std::size_t relation_at = tokens.size();
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const std::string_view word = tokens.spelling(index);
    if (tokens.has_kind(index, TokenKind::symbol)) {
      if (word == "(") in_from_list.push_back(in_from_list.back() && opens_from_item(tokens, index));
      if (word == ")" && in_from_list.size() > 1) in_from_list.pop_back();
      if (word == ";") in_from_list.assign(1, false);
      add(names, word);
    }
    if (!tokens.is_name(index)) continue;

    add(names, word);
    if (starts_relation(tokens, index, in_from_list.back())) relation_at = name_end(tokens, index) - 1;
    if (index == relation_at) add(relations, word);
    if (tokens.is(index + 1, "(") && !tokens.is(index - 1, "into")) add(calls, word);
    if (tokens.is(index - 1, ".")) add(attributes, word);

    if (is_keyword(tokens, index, {"from", "using"})) in_from_list.back() = true;
    const bool ends_list = is_keyword(tokens, index, {"select", "where", "having", "returning"}) ||
                           (is_keyword(tokens, index, {"group", "order"}) && tokens.is(index + 1, "by"));
    if (ends_list) in_from_list.back() = false;
  }
}

}  // namespace trias::policy
