// PostgreSQL's own parser, behind limits on size and nesting.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "policy/sql/lexer.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

inline constexpr std::size_t max_parsed_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_nesting = 10'000;

class ParseTree {
 public:
  // Throws a Refusal for a syntax error, or past a limit.
  explicit ParseTree(const Tokens& tokens);

  std::vector<Node> statements() const;
  // The text of each statement, without its semicolon.
  std::vector<std::string_view> sources() const;

 private:
  std::string_view text_;
  Document document_;
};

// The text with each U&"..." name spelled out, so that tokens show every name as the engine reads it.
std::string with_plain_names(const Tokens& tokens);

}  // namespace trias::policy
