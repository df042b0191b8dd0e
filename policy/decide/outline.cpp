#include "policy/decide/outline.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/catalog/stored_code.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

std::size_t size_without_semicolons(const Tokens& tokens) {
  std::size_t size = tokens.size();
  while (tokens.is(size - 1, ";")) --size;
  return size;
}

std::string action_of(const Tokens& tokens) {
  if (is_one_of(tokens, 0, {"(", "values", "table"})) return "select";
  if (tokens.is(0, "with")) {
    std::size_t verb = 0;
    do {  // past WITH queries that are named like one
      verb = clause_end(tokens, verb + 1, {"select", "insert", "update", "delete", "merge"});
    } while (verb < tokens.size() && is_one_of(tokens, verb - 1, {"with", "recursive", ","}));
    return std::string(tokens.has_kind(verb, TokenKind::word) ? tokens.spelling(verb) : "select");
  }
  if (!tokens.has_kind(0, TokenKind::word)) return "unknown";
  if (!is_one_of(tokens, 0, {"create", "alter", "drop"})) return std::string(tokens.spelling(0));
  std::size_t kind = 1;
  while (is_one_of(tokens, kind,
                   {"or", "replace", "temp", "temporary", "global", "local", "unlogged", "unique",
                    "recursive", "constraint"})) {
    ++kind;
  }
  const bool two_words = is_one_of(tokens, kind, {"materialized", "foreign", "default", "event"});
  return fmt::format("{} {}{}{}", tokens.spelling(0), tokens.spelling(kind), two_words ? " " : "",
                     two_words ? tokens.spelling(kind + 1) : "");
}

// After a quote that wasn't doubled, as in 'O'Brien', the rest of the value reads as SQL.
bool may_end_early(const Tokens& tokens, std::size_t index) {
  if (!tokens.has_kind(index, TokenKind::string) || index + 1 == tokens.size()) return false;
  return tokens.irregular() ||
         (tokens[index + 1].begin == tokens[index].end && tokens.has_kind(index + 1, TokenKind::word) &&
          !is_one_of(tokens, index + 1, {"and", "or", "as", "from", "where", "then", "else", "end", "when"}));
}

// Mentions finds only the places where a query can have a relation.
void add_ddl_objects(const Tokens& tokens, Outline& outline) {
  const bool is_on_table = is_one_of(outline.action, {"grant", "revoke", "create index", "create trigger",
                                                      "create policy", "drop trigger", "drop policy"});
  const bool is_upkeep = is_one_of(outline.action, {"vacuum", "analyze", "cluster"});
  if (!is_on_table && !is_upkeep && !is_one_of(tokens, 0, {"create", "alter", "drop", "refresh"})) return;
  const Words fillers{"if",   "not",     "exists",  "only",   "concurrently", "of",
                      "full", "verbose", "analyze", "freeze", "table"};
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const bool leads = is_one_of(tokens, index, {"view", "references", "inherits"}) ||
                       (tokens.is(index, "partition") && !tokens.is(index + 1, "by")) ||
                       (index == 0 && is_upkeep) || (is_on_table && tokens.is(index, "on"));
    if (!leads) continue;
    std::size_t name = index + 1;
    if (tokens.is(name, "(")) name = is_upkeep ? tokens.closing(name) + 1 : name + 1;
    while (is_one_of(tokens, name, fillers)) ++name;
    if (tokens.is_name(name) &&
        !is_one_of(tokens, name, {"all", "schema", "database", "function", "sequence"}))
      outline.relations.emplace(tokens.spelling(name_end(tokens, name) - 1));
  }
}

// A password that is mistyped, without its quotes or with the wrong ones, is no constant to the lexer.
std::string shape_of(const Tokens& tokens) {
  const std::size_t size = size_without_semicolons(tokens);
  const bool names_role =
      is_one_of(tokens, 0, {"create", "alter"}) && is_one_of(tokens, 1, {"role", "user", "group"});
  std::size_t end = names_role ? 0 : size;
  while (end < size && !is_one_of(tokens, end - 1, {"password", "identified"})) ++end;
  for (std::size_t index = 0; index < end; ++index) {
    if (may_end_early(tokens, index)) end = index;
  }
  std::string shape;
  tokens.append_shape(shape, 0, end);
  return end < size ? shape + " ?" : shape;
}

void note_effect(const Tokens& tokens, Outline& outline) {
  const std::size_t last = size_without_semicolons(tokens) - 1;
  const auto names = [&](Effect effect, std::size_t token) {
    outline.effect = effect;
    if (!tokens.is(token, "all")) outline.handle = tokens.spelling(token);
  };
  const std::string_view verb = outline.action;
  if (is_one_of(verb, {"begin", "start", "savepoint", "release"})) outline.effect = Effect::begins;
  if (is_one_of(verb, {"commit", "end", "rollback", "abort"})) outline.effect = Effect::ends;
  if (is_one_of(verb, {"set", "reset", "show"})) outline.effect = Effect::setting;
  if (verb == "discard" && tokens.is(1, "all")) outline.effect = Effect::discard;
  if (verb == "prepare")
    names(tokens.has_kind(2, TokenKind::string) ? Effect::two_phase : Effect::prepare, 1);
  if (verb == "execute") names(Effect::execute, 1);
  if (verb == "deallocate") names(Effect::deallocate, last);
  if (verb == "declare") names(Effect::declare, 1);
  if (verb == "fetch" || verb == "move") names(Effect::fetch, last);
  if (verb == "close") names(Effect::close, last);
  if (verb == "savepoint" || verb == "release" ||
      (verb == "rollback" && (tokens.is(1, "to") || tokens.is(2, "to"))))
    outline.savepoint = tokens.spelling(last);
}

void note_actions(const Tokens& tokens, const Mentions& mentions, Outline& outline) {
  const Words writes{"insert", "update", "delete", "merge"};
  const std::string& action = outline.action;
  outline.actions.insert(action);
  const bool wraps = is_one_of(action, {"explain", "prepare", "declare", "copy"});
  const bool may_hold_others =
      wraps || is_one_of(action, {"select", "create table"}) || is_one_of(action, writes);
  for (std::size_t index = 1; may_hold_others && index < tokens.size(); ++index) {
    const bool is_prepared = is_one_of(action, {"prepare", "create table"}) && tokens.is(index - 1, "as");
    if (!tokens.has_kind(index, TokenKind::word) || (is_label(tokens, index) && !is_prepared)) continue;
    const std::string_view word = tokens.spelling(index);
    const bool may_be_verb = wraps ? !is_one_of(tokens, index - 1, {"for", "key"})
                                   : is_one_of(tokens, index - 1, {"(", ")", "do", "then"});
    if (may_be_verb && is_one_of(word, writes)) outline.actions.emplace(word);
    if (word == "select" || (word == "table" && (action != "create table" || is_prepared)))
      outline.actions.emplace("select");
    if (word == "into" && !is_one_of(tokens, index - 1, writes)) outline.actions.emplace("create table");
  }
  if (action == "copy")
    outline.actions.emplace(tokens.is(clause_end(tokens, 1, {"from", "to"}), "to") ? "select" : "insert");
  const bool steers = outline.effect != Effect::none && outline.effect != Effect::two_phase && !wraps;
  const bool reads = std::ranges::all_of(outline.actions, [](const std::string& each) {
    return is_one_of(each, {"select", "explain", "prepare", "declare", "copy", "lock", "listen", "unlisten"});
  });
  outline.only_reads = reads || steers;
  outline.may_change_schema = is_one_of(tokens, 0, {"create", "alter", "drop", "do", "call", "import"}) ||
                              outline.actions.contains("create table") ||
                              (action == "explain" && mentions.names.contains("create"));
}

}  // namespace

Outline outline_of(const Tokens& tokens, const Mentions& mentions) {
  Outline outline{.action = action_of(tokens), .shape = shape_of(tokens), .names = mentions.names};
  note_effect(tokens, outline);
  note_actions(tokens, mentions, outline);
  if (outline.effect != Effect::fetch && !outline.shape.ends_with("password ?"))
    outline.relations = mentions.relations;
  add_ddl_objects(tokens, outline);
  const bool sets = tokens.is(0, "set") || tokens.is(0, "reset");
  outline.may_set_end_user =
      outline.effect == Effect::discard || is_one_of(outline.action, {"do", "call"}) ||
      mentions.may_call("set_config") ||
      (sets && (tokens.is(1, "all") || tokens.has_kind(1, TokenKind::quoted_name) ||
                tokens.has_kind(2, TokenKind::quoted_name) || tokens.is(2, ".") || tokens.is(3, ".")));
  outline.imports_snapshot =
      sets && (mentions.names.contains("snapshot") || mentions.names.contains("TRANSACTION SNAPSHOT"));
  outline.is_binary_cursor =
      outline.effect == Effect::declare && tokens.is(clause_end(tokens, 2, {"binary", "cursor"}), "binary");
  outline.outlives_transaction = outline.effect == Effect::declare && mentions.names.contains("hold");
  return outline;
}

std::string statement_digest(const Tokens& tokens) {
  std::string text = tokens.standard_strings() || !tokens.text().contains('\\') ? "statement" : "escaped";
  for (std::size_t index = 0, size = size_without_semicolons(tokens); index < size; ++index) {
    text.push_back('\0');
    text += tokens.has_kind(index, TokenKind::word) ? tokens.spelling(index) : tokens.source(index);
  }
  return digest_of(text);
}

void append_reuse_key(std::string& key, const Tokens& tokens) {
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    key += tokens.spelling(index);
    key.push_back('\0');
    key.push_back(static_cast<char>(tokens[index].kind));
  }
}

}  // namespace trias::policy
