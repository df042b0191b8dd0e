#include "policy/decide/calls.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

void check_caller(const PrivilegedRoutine& routine, const Viewer& viewer) {
  const std::string account = display_name(viewer.subject.account());
  if (!routine.approved) {
    throw denied(fmt::format("routine {} is not approved", routine.signature),
                 "The security administrator lists it under `routines` in the policy.");
  }
  if (routine.rule != nullptr) {
    if (routine.rule->everyone || viewer.subject.is_among(routine.rule->callers)) return;
    throw denied(fmt::format("{} is not among the callers of routine {}", account, routine.signature),
                 "The policy lists a routine's callers under `routines`.");
  }
  const auto hides = [&](const TableRule* rule) { return viewer.is_restricted(*rule); };
  if (routine.opaque ? std::ranges::any_of(viewer.catalog.rules, hides)
                     : std::ranges::any_of(routine.reads, hides)) {
    throw denied(
        fmt::format("routine {} may read columns that are hidden from {}", routine.signature, account),
        "The security administrator can list its callers under `routines` in the policy.");
  }
}

}  // namespace

void check_closed_functions(const Mentions& mentions, bool by_any_name) {
  for (const std::string& name : mentions.names) {
    if (is_closed_function(name) && (by_any_name || mentions.may_call(name))) {
      throw denied(fmt::format("{} is closed to clients, since it reaches data by a way around the policy",
                               display_name(name)),
                   "Write the query as plain SQL.");
    }
  }
}

void check_revealing_functions(const Mentions& mentions) {
  for (const std::string& name : mentions.names) {
    if (is_revealing_function(name) && mentions.may_call(name)) {
      throw denied(fmt::format("{} is closed in a database that has protected tables", display_name(name)),
                   "The statistics views show the same for tables that are not protected.");
    }
  }
}

void check_callers(const Mentions& mentions, const Viewer& viewer, Plan& plan) {
  for (const std::string& name : mentions.names) {
    for (auto [entry, end] = viewer.catalog.privileged.equal_range(name); entry != end; ++entry) {
      const PrivilegedRoutine& routine = entry->second;
      if (!mentions.calls.contains(name) &&
          !(routine.takes_one_argument && mentions.attributes.contains(name)))
        continue;
      plan.sensitive = plan.sensitive || routine.opaque || !routine.reads.empty();
      plan.footprint.may_write = true;
      for (const TableRule* table : routine.reads) plan.relations.insert(rule_key(*table));
      if (routine.rule != nullptr)
        plan.footprint.policy_rules.insert("routines." + routine.rule->name.display());
      check_caller(routine, viewer);
    }
  }
}

bool only_names_routines(Node statement) {
  return is_one_of(statement.type(),
                   {"AlterFunctionStmt", "DropStmt", "GrantStmt", "CommentStmt", "RenameStmt",
                    "AlterOwnerStmt", "AlterObjectSchemaStmt", "CreateFunctionStmt"});
}

}  // namespace trias::policy
