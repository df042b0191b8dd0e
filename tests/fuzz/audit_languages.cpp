// The search language, and AUDIT and NOAUDIT.
#include <boost/algorithm/string/replace.hpp>

#include "audit/rules/order.hpp"
#include "audit/search/query.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

constexpr audit::Time query_time = 1'800'000'000'000'000;

void run_search_query(Input input) {
  const std::string name(input.rest);
  const std::string quoted = "user=\"" + boost::replace_all_copy(name, "\"", "\"\"") + '"';
  const audit::Query by_name = audit::Query::parse(quoted, query_time);
  require(by_name.conditions.size() == 1 && by_name.conditions[0].texts == std::vector{name},
          "quoted text stays one value");
  audit::Query query;
  try {
    query = audit::Query::parse(input.rest, query_time);
  } catch (const audit::QueryError& error) {
    return require(error.offset <= name.size() && error.length <= name.size() - error.offset,
                   "a fault lies within the query");
  }
  const audit::Record record{.sequence = 7,
                             .time = query_time,
                             .intent = {.user = "ada", .client = "[::1]:5", .objects = {"s.t\0", 4}},
                             .result = {.outcome = audit::Outcome::ok, .rows = 2}};
  bool passes = true;
  for (const audit::Condition& condition : query.conditions) {
    require(condition.texts.empty() != condition.ranges.empty(), "a condition has texts or ranges");
    passes &= condition.is_met_by(record) != condition.is_negated;
  }
  require(!passes || query.may_match({7, 7}, {query_time, query_time}), "no match is skipped by its range");
}

Seeds search_query_seeds() {
  return {R"(user=ada outcome=ok,error object=t action!="create table" statement~'it''s')",
          "seq=5..9 rows>=1 policy_version<3 since=2h until=2027-01-31T14:30:00+08:00",
          "client=::1|127.0.0.1 transaction!=none since='2020-02-29 10:00' seq!=8"};
}

void run_audit_statement(Input input) {
  audit::Order order;
  try {
    order = audit::parse_order(input.rest);
  } catch (const audit::OrderError& error) {
    return require(error.offset <= input.rest.size(), "a fault lies within the statement");
  }
  if (order.table && order.table->schema.empty()) order.table->schema = "public";
  if (order.table && order.table->database.empty()) order.table->database = "trias";
  std::vector<audit::Rule> rules;
  order.adds = true;
  require(carry_out(order, rules) && !carry_out(order, rules), "AUDIT adds its rules once");
  for (const audit::Rule& rule : rules) {
    std::vector<audit::Rule> remade;
    carry_out(audit::parse_order(rule.name), remade);
    require(remade == std::vector{rule}, "a rule's name is the statement that makes it");
  }
  order.adds = false;
  require(carry_out(order, rules) && rules.empty(), "NOAUDIT undoes AUDIT");
}

Seeds audit_statement_seeds() {
  return {R"(AUDIT SELECT, create table ON TABLE d.s."T""x" BY ada, "Bob" WHENEVER NOT SUCCESSFUL;)",
          R"(noaudit all, ddl by é, "1", "on" on view whenever successful)"};
}

const bool has_search_query = enrol("search", {run_search_query, search_query_seeds});
const bool has_audit_statement = enrol("audit_statement", {run_audit_statement, audit_statement_seeds});

}  // namespace
}  // namespace trias::fuzz
