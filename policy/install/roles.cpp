#include "policy/install/roles.hpp"

#include <fmt/core.h>

#include "policy/install/install.hpp"
#include "policy/rewrite/viewer.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {

std::string join_role_script(const std::string& role) {
  const std::string block = fmt::format(
      "BEGIN IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN "
      "GRANT {} TO CURRENT_USER; END IF; END",
      quote_name(role));
  return fmt::format("DO {};\n", quote_literal(block));
}

std::string hide_activity_script(const std::string& role) {
  const Refusal exposed =
      denied(fmt::format("the members of {} would see its statements, and the engine doesn't let Trias turn "
                         "track_activities off",
                         display_name(role)),
             "Give members only to roles that can't log in, or grant the control role SET ON PARAMETER "
             "track_activities.");
  const std::string block = fmt::format(
      "DECLARE shared pg_roles; BEGIN SELECT * INTO shared FROM pg_roles r WHERE rolname = {} AND EXISTS ("
      "SELECT FROM pg_auth_members WHERE roleid = r.oid AND pg_get_userbyid(member) <> current_user); "
      "IF NOT FOUND THEN RETURN; END IF; "
      "BEGIN ALTER ROLE {} SET track_activities = off; "
      "EXCEPTION WHEN insufficient_privilege THEN IF shared.rolcanlogin THEN PERFORM {}; END IF; END; END",
      quote_literal(role), quote_name(role), refuse_sql(exposed));
  return fmt::format("DO {};\n", quote_literal(block));
}

std::string citus_roles_script(const RoleStatement& statement, bool reuses_name) {
  using Kind = RoleStatement::Kind;
  const auto refuse_if = [](const std::string& condition, const Refusal& refusal) {
    return fmt::format("SELECT {} FROM pg_settings WHERE name = 'citus.shard_count' AND {};\n",
                       refuse_sql(refusal), condition);
  };
  if (statement.kind == Kind::rename || (statement.kind == Kind::alter && statement.sets_login)) {
    return refuse_if("true", denied("with Citus, a role keeps its name and whether it can log in",
                                    "Make another role. To shut an account out, set PASSWORD NULL."));
  }
  std::string script;
  if (reuses_name) {
    script = refuse_if(
        fmt::format("to_regrole({}) IS NULL", quote_literal(quote_name(statement.roles[0]))),
        denied("with Citus, a role can't be dropped and made again in one transaction", "Commit first."));
  }
  if (!statement.grants || statement.granted.empty()) return script;
  const bool is_made_with_members = statement.kind == Kind::create && !statement.members.empty();
  return script +
         refuse_if(
             fmt::format("({} OR EXISTS (SELECT FROM pg_roles WHERE rolcanlogin AND rolname = ANY ({})))",
                         is_made_with_members, text_array(statement.granted)),
             denied("with Citus, a role gets members only once it exists, and only if it can't log in",
                    "Grant a role that was made with NOLOGIN."));
}

}  // namespace trias::policy
