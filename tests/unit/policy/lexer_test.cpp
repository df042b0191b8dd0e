#include "policy/sql/lexer.hpp"

#include <doctest/doctest.h>
#include <pg_query.h>
#include <pg_query/pg_query.pb-c.h>

#include <algorithm>
#include <random>

extern "C" __thread bool standard_conforming_strings;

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

struct Span {
  std::size_t begin;
  std::size_t end;  // 0 where libpg_query doesn't report it
};

struct Reference {
  std::string error;
  std::vector<Span> spans;
};

std::vector<Span> spans_of(const PgQuery__ScanResult& scan, const std::string& text) {
  std::vector<Span> spans;
  for (std::size_t i = 0; i < scan.n_tokens; ++i) {
    const auto kind = scan.tokens[i]->token;
    if (kind == PG_QUERY__TOKEN__SQL_COMMENT || kind == PG_QUERY__TOKEN__C_COMMENT) continue;
    const std::size_t begin = scan.tokens[i]->start;
    // PostgreSQL makes a keyword of the N in N'text'.
    if (kind == PG_QUERY__TOKEN__NCHAR && text[begin + 1] == '\'') ++i;
    const bool has_end = kind != PG_QUERY__TOKEN__USCONST && kind != PG_QUERY__TOKEN__UIDENT;
    spans.push_back({begin, has_end ? static_cast<std::size_t>(scan.tokens[i]->end) : 0});
  }
  return spans;
}

Reference scan_with_postgres(const std::string& text, bool standard_strings) {
  standard_conforming_strings = standard_strings;
  const PgQueryScanResult result = pg_query_scan(text.c_str());
  standard_conforming_strings = true;
  Reference reference;
  if (result.error != nullptr) {
    reference.error = result.error->message;
  } else {
    auto* scan = pg_query__scan_result__unpack(nullptr, result.pbuf.len,
                                               reinterpret_cast<const std::uint8_t*>(result.pbuf.data));
    reference.spans = spans_of(*scan, text);
    pg_query__scan_result__free_unpacked(scan, nullptr);
  }
  pg_query_free_scan_result(result);
  return reference;
}

// PostgreSQL may still reject what a string holds; that moves no boundary.
bool agrees(const Tokens& tokens, const Reference& reference) {
  if (tokens.irregular()) return true;
  if (!reference.error.empty()) return reference.error.starts_with("invalid ");
  if (reference.spans.size() != tokens.size()) return false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Span span = reference.spans[i];
    if (span.begin != tokens[i].begin || (span.end != 0 && span.end != tokens[i].end)) return false;
  }
  return true;
}

// libpg_query itself departs from PostgreSQL here.
bool may_continue_after_comment(const Tokens& tokens) {
  const std::string blanked = tokens.without_comments();
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view source = tokens.source(i);
    if (source.find("--") != std::string_view::npos &&
        blanked.substr(tokens[i].begin, source.size()) != source) {
      return true;
    }
  }
  return false;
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
    const bool raw_agrees =
        may_continue_after_comment(tokens) || agrees(tokens, scan_with_postgres(text, standard));
    if (!raw_agrees || !agrees(tokens, scan_with_postgres(tokens.without_comments(), standard))) {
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
    const bool found = std::string_view(result.parse_tree).find("DeleteStmt") != std::string_view::npos;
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
