#include <doctest/doctest.h>
#include <pg_query.h>

#include <algorithm>
#include <random>

#include "policy/sql/lexer.hpp"

namespace trias::policy {
namespace {

std::string repeat(std::string_view text, std::size_t times) {
  std::string out;
  for (; times > 0; --times) out += text;
  return out;
}

// The depth of the tree's JSON, or 0 for a syntax error. No test here puts a bracket in a string.
std::size_t json_depth(const std::string& sql) {
  const PgQueryParseResult result = pg_query_parse(sql.c_str());
  std::size_t depth = 0;
  std::size_t deepest = 0;
  for (const char c : std::string_view(result.error == nullptr ? result.parse_tree : "")) {
    if (c == '{' || c == '[') deepest = std::max(deepest, ++depth);
    if (c == '}' || c == ']') --depth;
  }
  pg_query_free_parse_result(result);
  return deepest;
}

std::size_t allowed_json_depth(const std::string& sql) { return 20 * (Tokens(sql).nesting() + 2); }

const std::vector<std::string> expression_links = {"+1",
                                                   "::int",
                                                   " IS NULL",
                                                   " ISNULL",
                                                   " NOTNULL",
                                                   " COLLATE c",
                                                   " AT TIME ZONE z",
                                                   " IN (1,2)",
                                                   " OPERATOR(s.+) 1",
                                                   " = ANY(a)",
                                                   " LIKE a IS TRUE",
                                                   " LIKE ANY(a)",
                                                   " ILIKE ANY(a)",
                                                   " NOT SIMILAR TO a ISNULL",
                                                   " BETWEEN 1 AND 2 IS TRUE",
                                                   " BETWEEN t.and AND t.or IS TRUE",
                                                   "+t.and",
                                                   "+t.when",
                                                   "+t.case",
                                                   "+f(1,2)",
                                                   "+CASE WHEN a AND b THEN t.end ELSE 1. END",
                                                   " BETWEEN CASE WHEN a AND b THEN 1 END AND 2 ISNULL",
                                                   "+CASE WHEN join(1) OR b THEN 1 END",
                                                   "+a[1:2]",
                                                   "+\"or\"",
                                                   " NOT IN (SELECT 1, 2)"};

const std::vector<std::string> query_links = {
    " UNION SELECT 1,2",    " EXCEPT SELECT a AND b",    " INTERSECT SELECT 1 AS end, 2 AS case",
    " UNION SELECT 1 case", " UNION ALL VALUES (1),(2)", " UNION SELECT 1 and, 2 end"};

const std::vector<std::string> join_links = {" JOIN t ON a AND b OR c", " CROSS JOIN t",
                                             " JOIN t USING (a,b)"};

// Puts `inner` at the deep end of a chain, or inside one more construct.
std::string wrap(const std::string& inner, std::mt19937& random) {
  const auto chain = [&](const std::vector<std::string>& links) {
    return repeat(links[random() % links.size()], random() % 150);
  };
  switch (random() % 9) {
    case 0:
      return "(" + inner + ")" + chain(expression_links);
    case 1:
      return "(SELECT " + inner + ", 1 case" + chain(query_links) + ")";
    case 2:
      return "(SELECT 1 case FROM t JOIN t ON " + inner + " AND b" + chain(join_links) + ")";
    case 3:
      return "CASE WHEN a THEN " + inner + " WHEN b THEN 1 END" + chain(expression_links);
    case 4:
      return repeat("NOT ", random() % 150) + inner;
    case 5:
      return "(SELECT 1 ORDER BY a OR b AND " + inner + ")";
    case 6:
      return "f(1) OVER (ORDER BY a OR b AND " + inner + ")";
    case 7:
      return "(WITH w AS (UPDATE t SET (a,b) = ROW(1, a OR b AND " + inner + ")) SELECT 1)";
    default:
      return "ARRAY[1, " + inner + "]";
  }
}

}  // namespace

TEST_CASE("every link of a left-deep chain counts") {
  const auto check_links = [](const std::string& start, const std::vector<std::string>& links) {
    for (const std::string& link : links) {
      CAPTURE(link);
      const std::string sql = start + repeat(link, 300);
      CHECK(json_depth(sql) >= 300);
      CHECK(Tokens(sql).nesting() >= 300);
    }
  };
  check_links("SELECT a", expression_links);
  check_links("SELECT a", query_links);
  check_links("SELECT FROM t", join_links);
}

TEST_CASE("nesting bounds the depth of generated statements") {
  std::mt19937 random(7);
  for (int round = 0; round < 400; ++round) {
    std::string expression = "a";
    for (std::size_t left = 1 + random() % 12; left > 0; --left) expression = wrap(expression, random);
    const std::string sql = "SELECT " + expression;
    const std::size_t depth = json_depth(sql);
    if (depth == 0 || depth > allowed_json_depth(sql)) FAIL("depth ", depth, ": ", sql);
  }
}

TEST_CASE("chains add up across brackets and column labels") {
  std::string sql = "SELECT 1";
  for (int level = 0; level < 20; ++level)
    sql = "SELECT (" + sql + "), 1 case" + repeat(" UNION SELECT 1", 50);
  CHECK(json_depth(sql) >= 1000);
  CHECK(Tokens(sql).nesting() >= 1000);
}

TEST_CASE("routines defined inside routines count") {
  const std::string sql =
      repeat("CREATE FUNCTION f() BEGIN ATOMIC SELECT 1 end; ", 100) + repeat("END;", 100);
  CHECK(json_depth(sql) >= 100);
  CHECK(json_depth(sql) <= allowed_json_depth(sql));
}

TEST_CASE("long lists stay shallow") {
  for (const std::string& sql : {
           "INSERT INTO t VALUES (0)" + repeat(", (-1, 'a'::text, f(2))", 100'000),
           "SELECT 1 WHERE a" + repeat(" OR a = 1 AND b BETWEEN 1 AND 2 AND c IS NOT NULL", 100'000),
           "SELECT a IN (0" + repeat(", -1", 100'000) + ")",
           "SELECT CASE" + repeat(" WHEN a = 1 THEN b + 1", 10'000) + " END",
           "SELECT 1" + repeat(", a + 1 AS case", 1'000),
           repeat("SELECT a + 1 FROM t JOIN u ON true UNION SELECT 1;", 10'000),
           repeat("CREATE FUNCTION f() BEGIN ATOMIC SELECT 1; END;", 10'000),
       }) {
    CAPTURE(sql.substr(0, 80));
    CHECK(Tokens(sql).nesting() <= 4);
  }
}

TEST_CASE("unbalanced brackets are measured too") {
  CHECK(Tokens("((( case").nesting() == 4);
  CHECK(Tokens(")) end ]").nesting() == 0);
}

}  // namespace trias::policy
