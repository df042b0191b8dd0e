#include "audit/rules/order.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

namespace trias::audit {
namespace {

std::string as_in_sql(const std::string& name) {
  const bool is_plain =
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == std::string::npos &&
      name.find_first_of("0123456789") != 0 && name != "on" && name != "by" && name != "whenever";
  return is_plain ? name : '"' + boost::algorithm::replace_all_copy(name, "\"", "\"\"") + '"';
}

// A rule that AUDIT makes is named by the statement that would make it alone.
std::string statement_for(const std::string& kind, const Rule& rule) {
  std::string text = "AUDIT " + boost::algorithm::to_upper_copy(kind);
  if (const auto& table = rule.table) {
    text += fmt::format(" ON {}.{}.{}", as_in_sql(table->database), as_in_sql(table->schema),
                        as_in_sql(table->name));
  }
  const char* separator = " BY ";
  for (const std::string& user : rule.users)
    text.append(std::exchange(separator, ", ")).append(as_in_sql(user));
  if (rule.whenever == Whenever::successful) text += " WHENEVER SUCCESSFUL";
  if (rule.whenever == Whenever::unsuccessful) text += " WHENEVER NOT SUCCESSFUL";
  return text;
}

void add(const std::string& kind, Rule rule, std::vector<Rule>& rules) {
  rule.statements = {kind};
  rule.name = statement_for(kind, rule);
  const auto namesake = std::ranges::find(rules, rule.name, &Rule::name);
  if (namesake == rules.end()) return rules.push_back(std::move(rule));
  std::erase_if(namesake->except, [&](const std::string& each) { return !rule.except.contains(each); });
}

bool is_reached_by(const Order& order, const Rule& rule) {
  const bool has_only_those_users =
      order.users.empty() || (!rule.users.empty() && std::ranges::includes(order.users, rule.users));
  const bool shares_outcome =
      order.whenever == Whenever::always || rule.covers_outcome(order.whenever == Whenever::successful);
  return rule.table == order.table && has_only_those_users && shares_outcome && !rule.is_fine_grained() &&
         !rule.keeps_values && rule.alert.empty();
}

// Returns the kinds that the rule has lost.
Names take_from(Rule& rule, const std::string& kind) {
  Names lost;
  for (const std::string& own : rule.statements) {
    if (kind_includes(kind, own)) lost.insert(own);
  }
  std::erase_if(rule.statements, [&](const std::string& own) { return lost.contains(own); });
  if (rule.covers_action(kind)) lost.insert(*rule.except.insert(kind).first);
  return lost;
}

void take_away(const Order& order, std::vector<Rule>& rules) {
  std::vector<std::pair<std::string, Rule>> remainders;
  for (Rule& rule : rules) {
    if (!is_reached_by(order, rule)) continue;
    Rule other_outcome = rule;
    other_outcome.whenever =
        order.whenever == Whenever::successful ? Whenever::unsuccessful : Whenever::successful;
    const bool leaves_outcome = order.whenever != Whenever::always && rule.whenever == Whenever::always;
    for (const std::string& kind : order.kinds) {
      for (const std::string& lost : take_from(rule, kind)) {
        if (leaves_outcome) remainders.emplace_back(lost, other_outcome);
      }
    }
  }
  std::erase_if(rules, [](const Rule& rule) { return rule.statements.empty(); });
  for (auto& [kind, rule] : remainders) add(kind, std::move(rule), rules);
}

}  // namespace

bool carry_out(const Order& order, std::vector<Rule>& rules) {
  const std::vector<Rule> before = rules;
  if (!order.adds) take_away(order, rules);
  for (const std::string& kind : order.adds ? order.kinds : Names()) {
    Rule rule{.table = order.table, .whenever = order.whenever};
    if (order.users.empty()) add(kind, rule, rules);
    for (const std::string& user : order.users) {
      rule.users = {user};
      add(kind, rule, rules);
    }
  }
  return rules != before;
}

}  // namespace trias::audit
