#include "proxy/audit/rulebook.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "crypto/primitives.hpp"
#include "policy/catalog/stored_code.hpp"
#include "policy/refusal.hpp"

namespace trias::proxy {
namespace {

policy::WatchRule watch_rule(std::size_t number, const audit::Rule& rule) {
  const audit::TableName& table = rule.table.value();
  const auto shared = std::make_shared<const audit::Rule>(rule);
  policy::WatchRule watch{
      .number = number,
      .token = crypto::to_hex(crypto::sha256(write_rules({rule}, {})).substr(0, 12)),
      .table = {table.database, table.schema, table.name},
      .covers_user = [shared](std::string_view user) { return shared->covers_user(user); },
      .covers_action = [shared](std::string_view action) { return shared->covers_action(action); },
      .columns = rule.columns,
      .condition = policy::Condition(rule.condition)};
  if (!rule.condition.empty())
    watch.digest =
        policy::digest_of(fmt::format("audit condition\n{}\n{}", watch.table.display(), rule.condition));
  return watch;
}

}  // namespace

Rulebook::Rulebook(std::vector<audit::Rule> all) : rules(std::move(all)) {
  if (rules.size() > max_audit_rules)
    throw policy::Refusal("54000", fmt::format("there can be at most {} audit rules", max_audit_rules));
  for (std::size_t number = 0; number < rules.size(); ++number) {
    const audit::Rule& rule = rules[number];
    if (rule.table)
      tokens_[watching_[rule.table->database].emplace_back(watch_rule(number, rule)).token] = number;
  }
}

const std::vector<policy::WatchRule>& Rulebook::watching(const std::string& database) const {
  static const std::vector<policy::WatchRule> none;
  const auto found = watching_.find(database);
  return found == watching_.end() ? none : found->second;
}

policy::NameSet Rulebook::databases() const {
  policy::NameSet names;
  for (const auto& entry : watching_) names.insert(entry.first);
  return names;
}

std::vector<std::size_t> Rulebook::general(std::string_view user, const policy::NameSet& actions) const {
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < rules.size(); ++number) {
    const audit::Rule& rule = rules[number];
    if (!rule.table && rule.covers_user(user) &&
        std::ranges::any_of(actions, [&](const std::string& action) { return rule.covers_action(action); }))
      numbers.push_back(number);
  }
  return numbers;
}

bool Rulebook::has_general(std::string_view user) const {
  return std::ranges::any_of(rules,
                             [&](const audit::Rule& rule) { return !rule.table && rule.covers_user(user); });
}

std::optional<std::size_t> Rulebook::number_of(std::string_view token) const {
  const auto found = tokens_.find(token);
  return found == tokens_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace trias::proxy
