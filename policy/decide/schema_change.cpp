#include "policy/decide/schema_change.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/decide/decide.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

std::string lost_part(const Catalog& before, const Catalog& after) {
  for (const auto& [oid, was] : before.by_oid) {
    if (was->rule == nullptr) continue;
    const Relation* is = after.find(oid);
    const NameSet kept = is != nullptr ? NameSet(is->parts.begin(), is->parts.end()) : NameSet();
    if (!std::ranges::all_of(was->parts, [&](const std::string& part) { return kept.contains(part); })) {
      return "changes or drops part of the protected table " + was->display();
    }
  }
  return {};
}

// A table that was let through as the awaited one may have gone to another schema.
std::string new_namesake(const Plan& plan, const Catalog& before, const Catalog& after) {
  if (plan.action != "create table") return {};
  for (const TableRule* rule : after.rules) {
    const std::string& name = rule->name.name;
    if (plan.relations.contains(name) && !before.relations.contains(name) &&
        !after.relations.contains(name)) {
      return "gives a relation the name of the protected table " + display_name(name);
    }
  }
  return {};
}

void check_enforceable(const Catalog& before, const Catalog& after) {
  for (const Problem& problem : after.problems) {
    if (std::ranges::find(before.problems, problem.message, &Problem::message) != before.problems.end())
      continue;
    if (problem.is_beyond_engine) throw unsupported(problem.message, problem.help);
    throw denied(
        "the policy couldn't be enforced after this statement: " + problem.message,
        problem.help.empty() ? "Have the security administrator change the policy first." : problem.help);
  }
}

}  // namespace

NameSet check_schema_change(const Plan& plan, const Catalog& before, const Catalog& after) {
  if (!plan.approved) {
    for (const std::string& concern : {lost_part(before, after), new_namesake(plan, before, after)}) {
      if (!concern.empty()) throw approval_refusal(concern, plan.digest);
    }
  }
  NameSet known;
  for (const StoredCode& code : before.code) known.insert(code.digest);
  NameSet brought;
  for (const StoredCode& code : after.code) {
    if (code.approved || known.contains(code.digest)) continue;
    if (!plan.approved)
      throw approval_refusal(fmt::format("leaves {}, which {}", code.name, code.reason), plan.digest);
    brought.insert(code.digest);
  }
  check_enforceable(before, after);
  return brought;
}

}  // namespace trias::policy
