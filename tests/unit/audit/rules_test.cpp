#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <random>

#include "audit/rules/order.hpp"

namespace trias::audit {
namespace {

bool fires(const std::vector<Rule>& rules, std::string_view action, bool succeeded) {
  return std::ranges::any_of(
      rules, [&](const Rule& rule) { return rule.covers_action(action) && rule.covers_outcome(succeeded); });
}

TEST_CASE("AUDIT reads names as SQL does") {
  const Order order = parse_order(
      R"( NoAudit select TABLE,create  table BY Ada, "O""n" on TABLE Hr."T" whenever not successful ;)");
  CHECK_FALSE(order.adds);
  CHECK(order.kinds == Names{"select", "create table"});
  CHECK(order.users == Names{"ada", "O\"n"});
  CHECK(order.table == TableName{"", "hr", "T"});
  CHECK(order.whenever == Whenever::unsuccessful);
  CHECK(parse_order("AUDIT ALL ON view BY online").table == TableName{"", "", "view"});
}

TEST_CASE("a faulty AUDIT is refused") {
  for (const char* text : {"AUDIT", "AUDIT ON t", "AUDIT SELECT,", "AUDIT ALL ON", "AUDIT ALL ON a.b.c.d",
                           "AUDIT ALL BY", "AUDIT ALL BY \"\"", "AUDIT ALL ON \"t", "AUDIT ALL WHENEVER NOT"})
    CHECK_THROWS_AS(parse_order(text), OrderError);
}

TEST_CASE("after any series of AUDIT and NOAUDIT, the last word on each action and outcome holds") {
  const std::vector<std::string> kinds{"all", "ddl", "write", "create", "create table", "insert", "select"};
  const std::vector<std::string> actions{"select",      "insert",     "delete", "create table",
                                         "create view", "drop table", "set"};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Rule> rules;
    std::map<std::pair<std::string, bool>, bool> model;
    for (int step = 0; step < 8; ++step) {
      const std::string& kind = kinds[random() % kinds.size()];
      const Order order{
          .adds = random() % 2 == 0, .kinds = {kind}, .whenever = static_cast<Whenever>(random() % 3)};
      carry_out(order, rules);
      for (const std::string& action : actions) {
        for (const bool succeeded : {false, true}) {
          bool& expected = model[{action, succeeded}];
          if (kind_includes(kind, action) && Rule{.whenever = order.whenever}.covers_outcome(succeeded))
            expected = order.adds;
          REQUIRE(fires(rules, action, succeeded) == expected);
        }
      }
    }
  }
}

}  // namespace
}  // namespace trias::audit
