#include "policy/decide/citus.hpp"

#include <fmt/core.h>

#include "policy/sql/quote.hpp"

namespace trias::policy {

void check_citus(const Tokens& tokens, const Mentions& mentions, const Context& context, Plan& plan) {
  const Catalog& catalog = *context.catalog;
  for (const std::string& name : mentions.names) {
    if (!catalog.citus_functions.contains(name) || !mentions.may_call(name)) continue;
    // On a plan of its own: the approval lets the statement run, and unmasks nothing in it.
    Plan call;
    plan.reusable = false;
    require_approval(tokens, context,
                     fmt::format("calls Citus's {}, which can reach any shard", display_name(name)), call);
    plan.footprint.policy_rules.insert("approved." + call.digest);
    plan.is_routine = false;
  }
  if (catalog.labelled_on_workers.empty() || !context.subject.is_narrowed()) return;
  const bool calls_routine = first_common(plan.names, catalog.privileged) != nullptr ||
                             first_common(plan.names, catalog.indirect) != nullptr;
  if (calls_routine || first_common(plan.relations, catalog.labelled_on_workers) != nullptr) {
    throw unsupported(
        "Citus's workers don't know of trias.end_user, so it can't narrow a distributed table's rows",
        "Give the end user an account, or RESET trias.end_user.");
  }
}

}  // namespace trias::policy
