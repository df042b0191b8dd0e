#include "policy/catalog/routine_body.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "policy/rewrite/statistics.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool is_writing_command(const Tokens& tokens, std::size_t index) {
  if (is_one_of(tokens, index,
                {"insert", "update",   "delete",  "merge",   "truncate",   "copy",       "create",
                 "alter",  "drop",     "grant",   "revoke",  "do",         "commit",     "rollback",
                 "vacuum", "analyze",  "analyse", "reindex", "explain",    "checkpoint", "notify",
                 "listen", "unlisten", "discard", "prepare", "deallocate", "reassign"})) {
    return true;
  }
  // The rest are also common as the names of columns and variables.
  const std::size_t next = index + 1;
  if (tokens.is(index, "comment")) return tokens.is(next, "on");
  if (tokens.is(index, "security")) return tokens.is(next, "label");
  if (tokens.is(index, "refresh")) return tokens.is(next, "materialized");
  if (tokens.is(index, "import")) return tokens.is(next, "foreign");
  if (tokens.is(index, "load")) return tokens.has_kind(next, TokenKind::string);
  if (tokens.is(index, "share")) return is_one_of(tokens, index - 1, {"for", "key"});
  if (tokens.is(index, "cluster") && tokens.is(next, "(")) return true;
  return is_one_of(tokens, index, {"set", "reset", "lock", "call", "cluster"}) && tokens.is_name(next) &&
         !is_one_of(tokens, next,
                    {"as",  "from", "is",   "in",    "into",  "then",  "else",   "end",   "and", "or",
                     "not", "like", "when", "where", "order", "group", "having", "limit", "asc", "desc"});
}

// SELECT ... INTO makes a table, except where PL/pgSQL takes it for an assignment: in a statement of its own.
bool selects_into_table(const Tokens& tokens, bool procedural) {
  bool assigning = false;
  bool assigned = false;
  bool in_other_query = false;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens.is(index - 1, ".")) continue;
    if (tokens.is(index, ";")) assigning = assigned = in_other_query = false;
    if (!assigning && is_one_of(tokens, index, {"perform", "return", "open", "cursor"}))
      in_other_query = true;
    const bool starts =
        is_one_of(tokens, index - 1, {";", "begin", "then", "else", "loop"}) && !is_label(tokens, index - 1);
    if (procedural && starts && !in_other_query && is_one_of(tokens, index, {"select", "with", "fetch"}))
      assigning = true;
    if (!tokens.is(index, "into")) continue;
    if (!assigning || assigned) return true;
    assigned = true;
  }
  return false;
}

// Where a string ends then depends on the caller's standard_conforming_strings.
bool lexes_two_ways(const Tokens& tokens) {
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const std::string_view source = tokens.source(index);
    const bool plain_string =
        tokens.has_kind(index, TokenKind::string) && source[0] != '$' && std::tolower(source[0]) != 'e';
    if (plain_string && source.contains("\\'")) return true;
  }
  return false;
}

std::string upper(std::string_view word) {
  std::string text(word);
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return text;
}

}  // namespace

RoutineBody::RoutineBody(std::string_view language, std::string_view text) {
  if (!is_one_of(language, {"sql", "plpgsql"})) {
    obscurity = fmt::format("is written in {}", display_name(language));
    return;
  }
  const Tokens tokens(text);
  mentions = Mentions(tokens);
  if (tokens.irregular()) obscurity = "has a U&\"name\", or an unterminated or malformed token";
  if (lexes_two_ways(tokens)) obscurity = R"(has \' in a plain string; write it as an E'' string)";
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens.is(index - 1, ".")) continue;
    if (tokens.is(index, "execute")) obscurity = "runs dynamic SQL";
    if (command.empty() && is_writing_command(tokens, index)) command = upper(tokens.spelling(index));
  }
  if (command.empty() && selects_into_table(tokens, language == "plpgsql")) command = "SELECT INTO";
}

std::string RoutineBody::concern(const Catalog& catalog, const Builtins& builtins) const {
  if (!obscurity.empty()) return "can't be analysed, since it " + obscurity;
  for (const std::string& relation : mentions.relations) {
    if (std::string found = read_concern(relation, catalog); !found.empty()) return found;
  }
  if (mentions.names.contains("trias_private")) return "names Trias's own schema";
  if (!command.empty()) return "writes or locks, with " + command;
  for (const NameSet* names : {&mentions.calls, &mentions.attributes}) {
    for (const std::string& function : *names) {
      if (std::string found = call_concern(function, catalog, builtins); !found.empty()) return found;
    }
  }
  return {};
}

std::string call_concern(std::string_view function, const Catalog& catalog, const Builtins& builtins) {
  if (is_closed_function(function) || is_revealing_function(function) ||
      catalog.citus_functions.contains(function)) {
    return fmt::format("calls {}, which can reach hidden data", display_name(function));
  }
  if (builtins.has_side_effects(function))
    return fmt::format("calls {}, which has side effects", display_name(function));
  if (catalog.privileged.contains(function))
    return fmt::format("calls {}, which needs approval", display_name(function));
  return {};
}

std::string read_concern(std::string_view relation, const Catalog& catalog) {
  if (catalog.protected_names.contains(relation))
    return "names the protected table " + display_name(relation);
  if (catalog.is_sensitive(relation)) return "names " + display_name(relation) + ", a view of protected data";
  if (is_statistics_view(relation))
    return "reads " + display_name(relation) + ", which describes hidden data";
  return {};
}

}  // namespace trias::policy
