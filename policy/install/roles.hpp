// What the control role does to an account's role, with or without being a superuser.
#pragma once

#include <string>

#include "policy/decide/roles.hpp"

namespace trias::policy {

// Makes the control role a member, so that it can end the role's sessions and protect its tables.
std::string join_role_script(const std::string& role);

// pg_stat_activity would show a role's statements, with their values, to its members. Where the engine won't
// let the control role turn that off, this fails if the role has members and can log in.
std::string hide_activity_script(const std::string& role);

// A worker of Citus's knows a session only by the name of the role that it has set. So on an engine with
// Citus, this fails for a statement that could let a session set a role with an account's name. Run it before
// the statement.
std::string citus_roles_script(const RoleStatement& statement, bool reuses_name);

}  // namespace trias::policy
