#include "policy/sql/syntax.hpp"

#include <algorithm>

namespace trias::policy {

bool is_one_of(std::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

bool is_one_of(const Tokens& tokens, std::size_t index, Words words) {
  return !tokens.has_kind(index, TokenKind::quoted_name) && is_one_of(tokens.spelling(index), words);
}

bool is_label(const Tokens& tokens, std::size_t index) {
  if (!tokens.has_kind(index, TokenKind::word)) return false;
  return tokens.is(index - 1, ".") ||
         (tokens.is(index - 1, "as") && !is_one_of(tokens, index - 2, {".", "as"}));
}

bool is_constant(Node value) {
  if (value.is("A_ArrayExpr")) return std::ranges::all_of(value["elements"].items(), is_constant);
  return value.is("A_Const") || (value.is("TypeCast") && is_constant(value["arg"]));
}

bool is_star(Node value) {
  const std::vector<Node> parts = value[value.is("ColumnRef") ? "fields" : "indirection"].items();
  return !parts.empty() && parts.back().is("A_Star");
}

std::size_t token_of(const Tokens& tokens, Node node) { return tokens.at_offset(node["location"].integer()); }

std::size_t name_end(const Tokens& tokens, std::size_t first) {
  std::size_t end = first + 1;
  while (tokens.is(end, ".") && (tokens.is_name(end + 1) || tokens.is(end + 1, "*"))) end += 2;
  return end;
}

Span type_span(const Tokens& tokens, Node type_name) {
  Span span{token_of(tokens, type_name)};
  for (span.end = name_end(tokens, span.first);; ++span.end) {
    if (tokens.is(span.end, "(")) {
      span.end = tokens.closing(span.end);
    } else if (is_one_of(tokens, span.end, {"with", "without"}) && tokens.is(span.end + 1, "time")) {
      span.end += 2;
    } else if (!is_one_of(tokens, span.end, {"varying", "precision"}) &&
               !tokens.is(span.end - 1, "national")) {
      return span;
    }
  }
}

std::size_t clause_end(const Tokens& tokens, std::size_t first, Words stops) {
  std::size_t open_cases = 0;
  for (std::size_t index = first; index < tokens.size(); ++index) {
    if (is_label(tokens, index)) continue;
    if (is_one_of(tokens, index, {")", "]", ";"})) return index;
    const bool compares =
        tokens.is(index, "from") && tokens.is(index - 1, "distinct") && !is_label(tokens, index - 1);
    if (open_cases == 0 && !compares && is_one_of(tokens, index, stops)) return index;
    if (is_one_of(tokens, index, {"(", "["})) {
      index = tokens.closing(index);
    } else if (tokens.is(index, "case")) {
      ++open_cases;
    } else if (tokens.is(index, "end") && open_cases > 0) {
      --open_cases;
    }
  }
  return tokens.size();
}

}  // namespace trias::policy
