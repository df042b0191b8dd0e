// The decision on a statement: a pure function of its text, its subject, the policy and the catalog.
#pragma once

#include <string>
#include <string_view>

#include "policy/decide/plan.hpp"

namespace trias::policy {

struct Context {
  const Policy& policy;
  const Subject& subject;
  const Builtins& builtins;
  const NameSet& protected_databases;
  const Catalog* catalog;  // null in a database that has no protected tables
  const Schemas& schemas;
  const Watchlist* watchlist = nullptr;  // null in a database where no audit rule names a table
  bool has_general_rule = false;         // an audit rule that names no table covers the account
};

// The tokens are those of one statement, with plain names. A refusal comes back inside the plan.
Plan decide(const Tokens& tokens, const Context& context);

// Whether it reads or writes rows, as opposed to DDL, COPY and statements that steer a session.
bool is_query(std::string_view action);

// `concern` follows the words "this statement".
Refusal approval_refusal(std::string_view concern, std::string_view digest);
// Throws that refusal if there is a concern and the policy doesn't list the statement.
void require_approval(const Tokens& tokens, const Context& context, std::string concern, Plan& plan);

}  // namespace trias::policy
