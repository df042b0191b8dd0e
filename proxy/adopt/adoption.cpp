#include "proxy/adopt/adoption.hpp"

#include <fmt/format.h>

#include <boost/json/parse.hpp>

#include "crypto/primitives.hpp"
#include "policy/install/roles.hpp"
#include "policy/refusal.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/adopt/steps.hpp"

namespace trias::proxy {
namespace {

constexpr const char* roles_sql =
#include "proxy/adopt/roles.sql.inc"
    ;
constexpr const char* objects_sql =
#include "proxy/adopt/objects.sql.inc"
    ;

// The columns of roles.sql.
enum RoleColumn : std::uint8_t {
  role_oid,
  role_spelling,
  role_is_named,
  role_flaw,
  role_fix,
  role_logs_in,
  role_valid_until,
  role_has_members,
  role_tracking,
  role_other_databases
};

std::string_view fate_of_password(const AdoptedRole& role, const policy::Policy& in_force) {
  if (in_force.login_of(role.name) != policy::LoginMethod::password)
    return "logs in by certificate or LDAP, as the policy says";
  if (!role.verifier().empty()) return "keeps its password, which then works only through Trias";
  if (!role.password) return "needs a new password, since the control role can't read the present one";
  return role.password->empty() ? "has no password"
                                : "needs a new password, since Trias can't use its kind of hash";
}

}  // namespace

Adoption::Adoption(Jurisdiction& jurisdiction, AdoptionRequest request)
    : jurisdiction_(jurisdiction),
      request_(std::move(request)),
      connection_(jurisdiction.engine, request_.database) {
  if (holds(connection_, "to_regrole('data_admin') IS NULL")) {
    throw policy::Refusal("42704", "the engine has no role data_admin to give anything to",
                          "`trias doctor` says what became of it.");
  }
  if (runs_citus(jurisdiction)) {
    throw policy::unsupported(
        "Trias can't adopt roles and tables on Citus's workers",
        "Make accounts with CREATE USER, and hand tables over with ALTER TABLE ... OWNER TO data_admin.");
  }
  connection_.run("SET jit = off");
  find_roles();
  if (request_.roles.empty() || !request_.schemas.empty() || !request_.tables.empty()) find_objects();
}

void Adoption::find_roles() {
  for (const auto& row :
       connection_.query("SELECT unnest($1::text[]) EXCEPT SELECT rolname::text FROM pg_roles ORDER BY 1",
                         {array_parameter(request_.roles)}))
    outline_.obstacles.push_back(fmt::format("there is no role {} to adopt", policy::display_name(row[0])));
  const auto passwords = stored_passwords(connection_);
  for (const auto& row : connection_.query(
           with_powers() + roles_sql, {array_parameter(request_.roles), request_.is_for_all() ? "t" : "f",
                                       roles_parameter(jurisdiction_.store.accounts())})) {
    const std::string name = policy::display_name(row[role_spelling]);
    const std::optional<Account> namesake = jurisdiction_.store.account(row[role_spelling]);
    if (namesake && namesake->role != policy::AdminRole::none) {
      outline_.obstacles.push_back(fmt::format("role {} has an administrator's name: rename it", name));
    } else if (!row[role_flaw].empty()) {
      (row[role_is_named] == "t" ? outline_.obstacles : outline_.notes)
          .push_back(fmt::format("role {} can't become an account, since it {}{}{}", name, row[role_flaw],
                                 row[role_fix].empty() ? "" : ": ", row[role_fix]));
    } else {
      take_role(row, passwords ? std::optional(passwords->at(std::stoul(row[role_oid]))) : std::nullopt);
    }
  }
  if (!roles_.empty()) outline_.notes.emplace_back("the open sessions of the adopted roles are ended");
}

void Adoption::take_role(const std::vector<std::string>& row, std::optional<std::string> password) {
  const AdoptedRole& role = roles_.emplace_back(
      AdoptedRole{static_cast<std::uint32_t>(std::stoul(row[role_oid])), row[role_spelling],
                  std::move(password), std::stoll(row[role_valid_until]), row[role_tracking]});
  const std::string name = policy::display_name(role.name);
  outline_.changes.push_back(
      {role.name, row[role_logs_in] == "t"
                      ? fmt::format("role {} becomes an account, and {}", name,
                                    fate_of_password(role, *jurisdiction_.law()->policy))
                      : fmt::format("role {} becomes an account that can't log in", name)});
  if (!row[role_other_databases].empty()) {
    outline_.changes.push_back(
        {role.name, fmt::format("role {} reaches its objects in {} only through Trias too", name,
                                row[role_other_databases])});
  }
  script_ += fmt::format("ALTER ROLE {} PASSWORD {};\n", policy::quote_name(role.name),
                         policy::quote_literal(jurisdiction_.secrets.engine_verifier(role.name)));
  script_ += policy::join_role_script(role.name);
  if (row[role_has_members] == "t") script_ += policy::hide_activity_script(role.name);
}

void Adoption::find_objects() {
  ControlConnection::Rows rows;
  try {
    rows = connection_.query(with_ownable() + objects_sql,
                             {array_parameter(request_.schemas), array_parameter(request_.tables),
                              request_.is_for_all() ? "t" : "f"});
  } catch (const EngineError& error) {
    if (error.sqlstate != "22023") throw;
    throw policy::Refusal(error.sqlstate, error.what(), R"(Quote the name as in SQL: public."Q1 Sales".)");
  }
  for (const auto& row : rows) {
    if (row[0] == "note") outline_.notes.push_back(row[2]);
    if (row[0] == "obstacle") outline_.obstacles.push_back(row[2]);
    if (row[0] != "change") continue;
    outline_.changes.push_back({row[1], row[2]});
    moves_.push_back(boost::json::parse(row[3]));
  }
  if (!moves_.empty() && jurisdiction_.law()->protected_databases.contains(request_.database))
    outline_.notes.emplace_back(
        "a routine's approval covers its owner, so apply the policy again afterwards");
  if (holds(connection_,
            "has_database_privilege('data_admin', current_database(), 'CREATE WITH GRANT OPTION')"))
    return;
  const std::string name = policy::display_name(request_.database);
  if (!holds(connection_, "has_database_privilege(current_database(), 'CREATE WITH GRANT OPTION')")) {
    outline_.obstacles.push_back(
        fmt::format("the control role can't grant privileges on database {}: make it a member "
                    "of the database's owner",
                    name));
  }
  outline_.changes.push_back(
      {request_.database, fmt::format("data_admin gets every privilege on database {}", name)});
  script_ += fmt::format("GRANT ALL ON DATABASE {} TO data_admin WITH GRANT OPTION;\n",
                         policy::quote_name(request_.database));
}

std::string Adoption::subject() const {
  std::string text = request_.database;
  for (const Outline::Change& change : outline_.changes) text += '\0' + change.text;
  return "adopt " + crypto::to_hex(crypto::sha256(text));
}

void Adoption::carry_out() {
  begin_handing_over(connection_);
  connection_.run(script_);
  hand_over(connection_, moves_);
  Ledger ledger(jurisdiction_);
  ledger.enter(connection_.run("SELECT txid_current()").at(0).at(0), request_.database, roles_, moves_);
  connection_.run("COMMIT");
  // First, since a direct session would gain whatever clearance its account comes to have.
  std::vector<Account> accounts;
  accounts.reserve(roles_.size());
  for (const AdoptedRole& role : roles_) accounts.push_back({.role_oid = role.oid});
  end_sessions(jurisdiction_, accounts);
  ledger.settle();
  jurisdiction_.database(request_.database)->refresh();
}

}  // namespace trias::proxy
