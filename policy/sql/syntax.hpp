// Finds in the tokens what the parse tree doesn't record: where a name or a clause ends.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "policy/sql/lexer.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

using Words = std::initializer_list<std::string_view>;

// The tokens [first, end).
struct Span {
  std::size_t first = 0;
  std::size_t end = 0;
};

bool is_one_of(std::string_view word, Words words);
bool is_one_of(const Tokens& tokens, std::size_t index, Words words);

// After a dot or AS, even a reserved word is only a name.
bool is_label(const Tokens& tokens, std::size_t index);

// A literal, or an array or a cast of literals.
bool is_constant(Node value);

// Whether it stands for a list of columns, as t.* and (f()).* do.
bool is_star(Node value);

std::size_t token_of(const Tokens& tokens, Node node);

// Just past the name a.b.c or a.b.* that starts at `first`.
std::size_t name_end(const Tokens& tokens, std::size_t first);

// The tokens of a type's name, with its modifiers.
Span type_span(const Tokens& tokens, Node type_name);

// The first token from `first` on, outside brackets and CASE, that is one of `stops` or ends the enclosing
// brackets or statement.
std::size_t clause_end(const Tokens& tokens, std::size_t first, Words stops);

}  // namespace trias::policy
