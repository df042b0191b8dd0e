#include "policy/sql/quote.hpp"

#include <doctest/doctest.h>

#include "policy/refusal.hpp"

namespace trias::policy {

TEST_CASE("quoted names are ASCII and keep every character") {
  CHECK(quote_name("staff") == R"("staff")");
  CHECK(quote_name(R"(a"b\c)") == R"("a""b\c")");
  CHECK(quote_name("员\"\\工") == R"(U&"\5458""\\\5DE5")");
  CHECK(quote_name("a\n😀") == R"(U&"a\000A\+01F600")");
}

TEST_CASE("quoted literals mean the same under either string setting") {
  CHECK(quote_literal("") == "''");
  CHECK(quote_literal("it's") == "'it''s'");
  CHECK(quote_literal(R"(\'; --)") == R"(E'\\''; --')");
  CHECK(quote_literal("é\t😀") == R"(E'\u00E9\u0009\U0001F600')");
}

TEST_CASE("text that PostgreSQL can't hold is refused") {
  for (const std::string& bad : {std::string("a\0b", 3), std::string("\xE5\x91"), std::string("\xC0\xA7"),
                                 std::string("\xED\xA0\x80")}) {
    CHECK_THROWS_AS(quote_name(bad), Refusal);
    CHECK_THROWS_AS(quote_literal(bad), Refusal);
  }
}

TEST_CASE("messages quote a name only when it isn't plain") {
  CHECK(display_name("staff_2") == "staff_2");
  CHECK(display_name("Staff") == "\"Staff\"");
  CHECK(display_name("2nd") == "\"2nd\"");
  CHECK(display_name("员工") == "\"员工\"");
}

}  // namespace trias::policy
