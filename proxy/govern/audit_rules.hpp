// Changes to the audit rules. Calls block.
#pragma once

#include "audit/rules/order.hpp"
#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

// Replaces every rule, and returns notes for the audit administrator. Throws policy::PolicyError.
std::vector<std::string> replace_audit_rules(Jurisdiction& jurisdiction, const std::string& file,
                                             const std::string& text, const std::string& author);
void remove_audit_rules(Jurisdiction& jurisdiction, const std::string& author,
                        const std::function<bool(const audit::Rule&)>& is_removed);
// Why rules in force fire without knowing whether rows match, or can't fire.
std::vector<std::string> audit_rule_notes(Jurisdiction& jurisdiction);

// Names the order's table in full, and checks its names. Throws a policy::Refusal.
void complete_order(Jurisdiction& jurisdiction, const std::string& database, audit::Order& order);
void carry_out_orders(Jurisdiction& jurisdiction, const std::vector<audit::Order>& orders,
                      const std::string& author);

}  // namespace trias::proxy
