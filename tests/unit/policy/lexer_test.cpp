#include "policy/sql/lexer.hpp"

#include <doctest/doctest.h>
#include <pg_query.h>

#include <algorithm>
#include <random>

#include "tests/fuzz/postgres_scanner.hpp"

namespace trias::policy {
namespace {

// The tokens as written, with | between them.
std::string split(std::string_view text, bool standard_strings = true) {
  const Tokens tokens(text, standard_strings);
  std::string out;
  for (std::size_t i = 0; i < tokens.size(); ++i) out.append(i == 0 ? "" : "|").append(tokens.source(i));
  return out;
}

std::string shape(std::string_view text) {
  const Tokens tokens(text);
  std::string out;
  tokens.append_shape(out, 0, tokens.size());
  return out;
}

std::string random_text(std::mt19937& random) {
  static const std::vector<std::string> pieces = {
      "'",  "'",   "''", "'a'",  "'\n'", "\\",    "\\'", "\"",      "\"a\"", "e'",     "E'", "b'", "X'",
      "n'", "U&'", "u&", "U&\"", "$",    "$$",    "$a$", "$A$",     "$é1$",  "$1",     "--", "-",  "+",
      "/*", "*/",  "/",  "*",    "/**/", "--x\n", " ",   " ",       "\n",    "\r",     "\t", "\f", "\v",
      "1",  "23",  ".",  "..",   "e",    "1e5",   "a",   "_",       "é",     "select", "u",  "<",  ">",
      "=",  "!",   "~",  "?",    "%",    "^",     "|",   "@",       "#",     "`",      "&",  ":",  "::",
      "(",  ")",   "[",  "]",    ",",    ";",     "{",   "\\u0041", "\\x27"};
  // A few pieces at a time meet each other far more often than all of them would.
  std::vector<std::size_t> chosen(2 + random() % 8);
  for (std::size_t& piece : chosen) piece = random() % pieces.size();
  std::string text;
  for (std::size_t left = 1 + random() % 12; left > 0; --left)
    text += pieces[chosen[random() % chosen.size()]];
  return text;
}

}  // namespace

TEST_CASE("token boundaries agree with PostgreSQL's scanner on random text") {
  std::mt19937 random(20240601);
  constexpr int rounds = 200'000;
  int regular = 0;
  Tokens tokens;
  for (int round = 0; round < rounds; ++round) {
    const std::string text = random_text(random);
    const bool standard = round % 4 != 0;
    tokens.scan(text, standard);
    if (!fuzz::agrees_with_postgres(tokens)) {
      FAIL("standard_conforming_strings=", standard, ": ", text);
    }
    regular += tokens.irregular() ? 0 : 1;
  }
  CHECK(regular > rounds / 3);
}

TEST_CASE("operators stop at comments and shed trailing signs") {
  CHECK(split("a=-1") == "a|=|-|1");
  CHECK(split("a<=+-+b") == "a|<=|+|-|+|b");
  CHECK(split("a@-b") == "a|@-|b");
  CHECK(split("a@--b\rc*/*x/*y*/z*/d") == "a|@|c|*|d");
  CHECK(split("x[1..2]::a$b:=.5e-3") == "x|[|1|..|2|]|::|a$b|:=|.5e-3");
}

TEST_CASE("a continued string keeps its mode") {
  CHECK(split("E'a'\n'\\'' x") == "E'a'\n'\\''|x");
  CHECK(split("E'a' -- it's\n '\\'' x") == "E'a' -- it's\n '\\''|x");
  CHECK(split("E'a' /**/\n '\\' x") == "E'a'|'\\'|x");
  CHECK(split("'a' 'b'") == "'a'|'b'");
  CHECK(split("B'1''0'") == "B'1'|'0'");
  CHECK(split("'\\' x '", false) == "'\\' x '");
  CHECK(split("$a$ $b$a$ $1") == "$a$ $b$a$|$1");
}

TEST_CASE("comments are blanked in place, also between the parts of a string") {
  CHECK(Tokens("a/*b*/'--'--c").without_comments() == "a     '--'   ");
  CHECK(Tokens("E'a'--'\n'\\'' x").without_comments() == "E'a'\n   '\\'' x");
  CHECK(Tokens("a /* 'b").without_comments() == "a /* 'b");
}

TEST_CASE("libpg_query finds every statement only once comments are blanked") {
  const auto finds_delete = [](const std::string& sql) {
    const PgQueryParseResult result = pg_query_parse(sql.c_str());
    REQUIRE(result.error == nullptr);
    const bool found = std::string_view(result.parse_tree).contains("DeleteStmt");
    pg_query_free_parse_result(result);
    return found;
  };
  const std::string sql = "DO E'BEGIN END --' --\n'\\''; DELETE FROM t; --'";
  CHECK_FALSE(finds_delete(sql));
  CHECK(finds_delete(Tokens(sql).without_comments()));
}

TEST_CASE("names are spelled as PostgreSQL stores them") {
  const std::string long_name = std::string(62, 'N') + "é";
  const std::string text =
      R"(SeLect "A""b" É ")" + long_name + "\" " + long_name + " " + std::string(64, 'x');
  const Tokens tokens(text);
  CHECK(tokens.is(0, "select"));
  CHECK(tokens.spelling(1) == "A\"b");
  CHECK_FALSE(tokens.is(1, "A\"b"));
  CHECK(tokens.spelling(2) == "É");
  CHECK(tokens.spelling(3) == std::string(62, 'N'));
  CHECK(tokens.spelling(4) == std::string(62, 'n'));
  CHECK(tokens.spelling(5) == std::string(63, 'x'));
  CHECK(tokens.spelling(6).empty());
}

TEST_CASE("text that only the parser can judge is irregular") {
  for (const char* text :
       {"'a", "\"a", "\"\"", "/* /* */", "$a$b", "U&\"a\"", "1a", "1e+", "$1a", "$", "a\vb", "{"}) {
    CAPTURE(text);
    CHECK(Tokens(text).irregular());
  }
  CHECK(Tokens(std::string_view("'a\0'", 4)).irregular());
  CHECK(Tokens("U&'a'", false).irregular());
  CHECK_FALSE(Tokens("select U&'a', a ? b, 1.e3 from é -- '").irregular());
}

TEST_CASE("a shape holds no values") {
  CHECK(shape("SELECT  a,/* secret */1.5 FROM \"T\" WHERE b=E'x'\n'y' AND c=$1") ==
        "SELECT a, ? FROM \"T\" WHERE b=? AND c=$1");
  CHECK(shape("select 0xBEEF, $$x$$, 'open") == "select ?, ?, ?");
  CHECK(shape("select \"open") == "select ?");
  CHECK(shape("select /* open") == "select ?");
}

TEST_CASE("tokens are found by offset and by bracket") {
  const Tokens tokens("f(a[1], ')') (");
  CHECK(tokens.at_offset(7) == 7);
  CHECK(tokens.at_offset(99) == tokens.size());
  CHECK(tokens.closing(1) == 8);
  CHECK(tokens.closing(3) == 5);
  CHECK(tokens.closing(9) == tokens.size());
  CHECK(tokens.closing(0) == tokens.size());
}

TEST_CASE("a long run of signs takes linear time") {
  const std::string text(1'000'000, '+');
  CHECK(Tokens(text).size() == text.size());
}

}  // namespace trias::policy
