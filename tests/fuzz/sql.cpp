// The lexer against PostgreSQL's own scanner, and quoting against the lexer.
#include <algorithm>

#include "policy/refusal.hpp"
#include "policy/sql/lexer.hpp"
#include "policy/sql/mentions.hpp"
#include "policy/sql/quote.hpp"
#include "tests/fuzz/postgres_scanner.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

void check_boundaries(const policy::Tokens& tokens) {
  std::size_t end = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    require(end <= tokens[i].begin && tokens[i].begin < tokens[i].end, "tokens are in order");
    end = tokens[i].end;
    require(tokens.at_offset(tokens[i].begin) == i, "a token is found at its offset");
    require(!tokens.is_name(i) || tokens.spelling(i).size() < 64, "names are cut");
  }
  require(end <= tokens.text().size(), "tokens lie within the text");
  require(tokens.without_comments().size() == tokens.text().size(), "blanking keeps offsets");
  require(tokens.closing(0) <= tokens.size(), "a bracket closes within the text");
}

void check_quoting(std::string_view text, bool standard_strings) {
  std::string literal;
  if (!succeeds<policy::Refusal>([&] { literal = policy::quote_literal(text); })) return;
  const policy::Tokens as_literal(literal, standard_strings);
  require(as_literal.size() == 1 && as_literal.source(0) == literal && !as_literal.irregular(),
          "a quoted value is one token");
  const std::string name = policy::quote_name(text);
  const policy::Tokens as_name(name, standard_strings);
  require(as_name.size() == 1 && as_name.source(0) == name, "a quoted name is one token");
  require(std::ranges::all_of(literal + name, [](unsigned char each) { return each < 0x80; }),
          "quoted text is ASCII");
}

void run_lexer(Input input) {
  const bool standard_strings = input.byte() % 2 == 0;
  const policy::Tokens tokens(input.rest, standard_strings);
  check_boundaries(tokens);
  require(agrees_with_postgres(tokens), "PostgreSQL splits the text alike");
  std::string shape;
  tokens.append_shape(shape, 0, tokens.size());
  const policy::Tokens shaped(shape, standard_strings);
  const policy::Mentions mentions(tokens);
  for (std::size_t i = 0; i < tokens.size() && !tokens.irregular(); ++i) {
    require(!tokens.is_name(i) || mentions.names.contains(tokens.spelling(i)), "every name is a mention");
    require(!shaped.has_kind(i, policy::TokenKind::string), "a shape holds no string");
  }
  tokens.nesting();
  check_quoting(input.rest, standard_strings);
}

Seeds lexer_seeds() {
  return {
      seed({0}, R"(SELECT a.b, "Q""x", U&"d\0061", 1.5e-3, $1 FROM s.t WHERE x <= -1 AND y @- z::int[1:2])"),
      seed({0}, "/* a /* b */ */ E'x\\'' -- c\n 'y' || $t$ $$ $t$ || B'01' || X'ff' || N'n' || U&'\\0041'"),
      seed({1}, "INSERT INTO t VALUES ('a\\'b', é) UNION SELECT CASE WHEN f(x => 1) THEN 2 END; --")};
}

const bool has_lexer = enrol("lexer", {run_lexer, lexer_seeds});

}  // namespace
}  // namespace trias::fuzz
