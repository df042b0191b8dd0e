#include "proxy/session/rule_work.hpp"

#include "proxy/govern/audit_rules.hpp"

namespace trias::proxy {
namespace {

audit::Order read_order(const std::string& text) {
  try {
    return audit::parse_order(policy::Tokens(text).without_comments());
  } catch (const audit::OrderError& error) {
    policy::Refusal refusal("42601", error.what());
    if (!error.unknown_kind.empty()) refusal.hint = policy::suggest(error.unknown_kind, audit::known_kinds());
    refusal.offset = error.offset;
    throw policy::Refusal(refusal);
  }
}

}  // namespace

wire::Task<> RuleWork::run(ExecutionPointer execution) {
  co_await seat_.relay.drain();  // it may be in a transaction that has failed
  audit::Order order = read_order(execution->statement->text);
  Jurisdiction& jurisdiction = seat_.jurisdiction;
  bool changes = false;
  co_await jurisdiction.workers.run([&] {
    complete_order(jurisdiction, seat_.database.name(), order);
    std::vector<audit::Rule> rules = jurisdiction.auditor.rules()->rules;
    for (const Pending& earlier : pending_) {
      if (*earlier.fate != audit::Fate::rolled_back) audit::carry_out(earlier.order, rules);
    }
    changes = audit::carry_out(order, rules);
    [[maybe_unused]] const Rulebook within_limits(std::move(rules));
  });
  if (!changes && !order.adds) execution->warning = "no audit rule matches, so nothing has changed";
  execution->fate = std::make_shared<audit::Fate>(audit::Fate::unknown);
  const char* tag = order.adds ? "AUDIT" : "NOAUDIT";
  pending_.push_back({std::move(order), execution->fate});
  seat_.relay.complete(execution, tag);
}

wire::Task<> RuleWork::close() {
  std::vector<audit::Order> orders;
  for (Pending& each : std::exchange(pending_, {})) {
    if (*each.fate == audit::Fate::committed) orders.push_back(std::move(each.order));
  }
  co_await seat_.jurisdiction.workers.run(
      [&] { carry_out_orders(seat_.jurisdiction, orders, seat_.account.name); });
}

}  // namespace trias::proxy
