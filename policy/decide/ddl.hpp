// Which DDL needs approval, as far as its text shows. schema_change.hpp judges what it then did.
#pragma once

#include <string>

#include "policy/decide/decide.hpp"

namespace trias::policy {

void decide_ddl(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context,
                Plan& plan);

bool is_database_statement(Node statement);
void decide_database_statement(Node statement, const Tokens& tokens, const Context& context, Plan& plan);

// Each gives words to follow "this statement", or nothing.
std::string new_name_concern(Node range_var, const Catalog& catalog);
std::string stored_call_concern(Node statement, const Catalog& catalog, const Builtins& builtins);

}  // namespace trias::policy
