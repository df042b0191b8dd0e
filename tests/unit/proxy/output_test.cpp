#include "proxy/cli/output.hpp"

#include <doctest/doctest.h>

#include <boost/json/parse.hpp>

namespace trias::proxy {

TEST_CASE("printed text can't move the cursor or hide") {
  CHECK(visible("员工 é") == "员工 é");
  CHECK(visible("a\x1b[2J\r\n") == R"(a\u{1b}[2J\u{d}\u{a})");
  CHECK(visible("\xC2\x9B\xE2\x80\x8B") == R"(\u{9b}\u{200b})");
  CHECK(visible("\xE5\x91") == R"(\xe5\x91)");
  CHECK(visible_lines("a\n\tb\r", "| ") == "a\n| \tb\\u{d}");
}

TEST_CASE("a shell word is quoted only when it must be") {
  CHECK(shell_word("/srv/trias-1") == "/srv/trias-1");
  CHECK(shell_word("") == "''");
  CHECK(shell_word("it's $HOME") == R"('it'\''s $HOME')");
}

TEST_CASE("listings come as a table, JSON lines or CSV") {
  const auto rows = boost::json::parse(R"([{"name": "=a,\"b", "n": 1}, {"name": "c"}])").as_array();
  CHECK(listing(rows, {"name", "n"}, Format::table) == "name   n\n=a,\"b  1\nc      \n");
  CHECK(listing(rows, {"name", "n"}, Format::csv) == "name,n\n\"'=a,\"\"b\",1\nc,\n");
  CHECK(listing(rows, {"name", "n"}, Format::json) == "{\"name\":\"=a,\\\"b\",\"n\":1}\n{\"name\":\"c\"}\n");
}

}  // namespace trias::proxy
