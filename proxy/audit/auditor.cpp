#include "proxy/audit/auditor.hpp"

#include "proxy/observe/tally.hpp"

namespace trias::proxy {

std::string Fired::names() const {
  std::string list;
  for (const std::size_t number : numbers) list.append(book->rules[number].name).push_back('\0');
  return list;
}

Auditor::Auditor(audit::Log& audit_log, const Secrets& secrets, std::vector<audit::Rule> rules)
    : log(audit_log),
      values(secrets),
      rules_(std::make_shared<const Rulebook>(std::move(rules))),
      alerts_(log) {}

std::shared_ptr<const Rulebook> Auditor::rules() const {
  const std::lock_guard lock(mutex_);
  return rules_;
}

void Auditor::adopt(std::shared_ptr<const Rulebook> rules) {
  const std::lock_guard lock(mutex_);
  rules_ = std::move(rules);
}

Fired Auditor::fire(const audit::Intent& intent, audit::Outcome outcome) const {
  Fired fired{rules()};
  fired.numbers = fired.book->general(intent.user, {std::string(intent.action)});
  std::erase_if(fired.numbers, [&](std::size_t number) {
    return !fired.book->rules[number].covers_outcome(outcome == audit::Outcome::ok);
  });
  return fired;
}

void Auditor::record(const audit::Intent& intent, audit::Result result, audit::Room room) {
  if (intent.action == "login") count_login(result.outcome);
  const Fired fired = fire(intent, result.outcome);
  const std::string names = fired.names();
  result.audit_rules = names;
  raise_alerts(fired, log.record(intent, result, room));
}

void Auditor::finish(std::uint64_t sequence, const audit::Intent& intent, audit::Result result) {
  const Fired fired = fire(intent, result.outcome);
  const std::string names = fired.names();
  result.audit_rules = names;
  log.finish(sequence, result);
  raise_alerts(fired, sequence);
}

void Auditor::raise_alerts(const Fired& fired, std::uint64_t sequence) {
  for (const std::size_t number : fired.numbers) {
    const audit::Rule& rule = fired.book->rules[number];
    if (!rule.alert.empty()) alerts_.raise(rule, sequence);
  }
}

}  // namespace trias::proxy
