#include "policy/watch/condition.hpp"

#include <doctest/doctest.h>

#include "policy/refusal.hpp"

namespace trias::policy {
namespace {

std::string printed(std::string_view text) {
  return Condition(text).sql([](const std::string& name) { return "<" + name + ">"; });
}

TEST_CASE("a condition is printed with its grouping, and with built-in operators") {
  CHECK(printed("") == "true");
  CHECK(printed("(a OR \"B\") IS NULL -- why") == "((<a> OR <B>) IS NULL)");
  CHECK(printed("a > -5") == "(<a> OPERATOR(pg_catalog.>) (- 5))");
  CHECK(printed("a NOT IN (0, 'it''s')") ==
        "((<a> OPERATOR(pg_catalog.<>) (0)) AND (<a> OPERATOR(pg_catalog.<>) 'it''s'))");
  CHECK(printed("a OPERATOR(mine.=) false") == "(<a> OPERATOR(pg_catalog.=) false)");
  CHECK(Condition("lower(a) LIKE 'x%' AND b > now() - interval '1 day'").columns() == NameSet{"a", "b"});
}

TEST_CASE("a condition can't act, or fail on a value") {
  for (const char* text : {"f(a)", "a IN (SELECT 1)", "a::int = 1", "1 / a > 0", "a + 1 > 0", "a ~ '('",
                           "'x' LIKE a", "a LIKE 'x\\'", "t.a = 1", "a = $1", "a = 'x'::mine.type",
                           "true ORDER BY f()", "true UNION SELECT", "true; SELECT 1", "a =", " "})
    CHECK_THROWS_AS(Condition{text}, Refusal);
}

}  // namespace
}  // namespace trias::policy
