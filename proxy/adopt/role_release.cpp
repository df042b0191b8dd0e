#include "proxy/adopt/role_release.hpp"

#include <fmt/format.h>

#include "policy/sql/quote.hpp"
#include "proxy/adopt/ledger.hpp"
#include "proxy/adopt/steps.hpp"
#include "proxy/login/standing.hpp"

namespace trias::proxy {
namespace {

struct ReleasedRole {
  Account account;
  std::string sql_name;
  std::optional<AdoptedRole> adopted;
  bool hides_activity = false;

  bool is_doomed() const {
    return !adopted && (account.role != policy::AdminRole::none || account.name == "data_admin");
  }
  // One that was changed under Trias may have leaked, so only one that Trias couldn't use comes back.
  bool regains_password() const { return account.verifier.empty() && adopted && adopted->verifier().empty(); }
  std::string password() const {
    return adopted && regains_password() ? adopted->password.value_or("") : account.verifier;
  }
};

// Those that still exist.
std::vector<ReleasedRole> roles_to_release(Jurisdiction& jurisdiction) {
  const std::vector<Account> accounts = jurisdiction.store.accounts();
  std::map<std::string, std::vector<std::string>> present;
  for (auto& row : jurisdiction.maintenance.query(
           "SELECT oid, rolname, 'track_activities=off' = ANY (rolconfig) FROM pg_roles WHERE oid = ANY ($1)",
           {roles_parameter(accounts)}))
    present[row[0]] = row;
  const std::map<std::uint32_t, AdoptedRole> adopted = Ledger(jurisdiction).roles();
  std::vector<ReleasedRole> roles;
  for (const Account& account : accounts) {
    const auto row = present.find(std::to_string(account.role_oid));
    if (row == present.end()) continue;
    const auto before = adopted.find(account.role_oid);
    roles.push_back({standing_under(*jurisdiction.law()->policy, account), policy::quote_name(row->second[1]),
                     before == adopted.end() ? std::nullopt : std::optional(before->second),
                     row->second[2] == "t"});
  }
  return roles;
}

std::string restoring_script(const ReleasedRole& role) {
  const AdoptedRole before = role.adopted.value_or(AdoptedRole());
  const std::string password = role.password();
  std::string script = fmt::format("ALTER ROLE {} PASSWORD {};\n", role.sql_name,
                                   password.empty() ? "NULL" : policy::quote_literal(password));
  if (role.hides_activity) {
    script += fmt::format(
        "ALTER ROLE {} SET track_activities = {};\n", role.sql_name,
        before.track_activities.empty() ? "DEFAULT" : policy::quote_literal(before.track_activities));
  }
  if (role.account.role == policy::AdminRole::data)
    script += fmt::format("ALTER ROLE {} RESET role;\n", role.sql_name);
  return script;
}

}  // namespace

std::vector<Account> doomed_accounts(Jurisdiction& jurisdiction) {
  std::vector<Account> accounts;
  for (const ReleasedRole& role : roles_to_release(jurisdiction)) {
    if (role.is_doomed()) accounts.push_back(role.account);
  }
  return accounts;
}

void outline_roles(Jurisdiction& jurisdiction, Outline& outline) {
  for (const ReleasedRole& role : roles_to_release(jurisdiction)) {
    const std::string_view fate = role.is_doomed()          ? "is dropped"
                                  : role.password().empty() ? "stays, with no password"
                                  : role.regains_password()
                                      ? "gets back the password that it had before adoption"
                                      : "stays, and logs in directly with its present password";
    outline.changes.push_back(
        {role.account.name, fmt::format("role {} {}", policy::display_name(role.account.name), fate)});
  }
}

void forget_unused_passwords(Jurisdiction& jurisdiction) {
  for (Account& account : jurisdiction.store.accounts()) {
    if (jurisdiction.law()->policy->login_of(account.name) == policy::LoginMethod::password) continue;
    account.verifier.clear();
    jurisdiction.store.put_account(account);
  }
}

void disown_administrators(Jurisdiction& jurisdiction, ControlConnection& connection) {
  std::vector<std::string> names;
  for (const ReleasedRole& role : roles_to_release(jurisdiction)) {
    if (role.is_doomed()) names.push_back(role.sql_name);
  }
  if (names.empty()) return;
  connection.run(
      fmt::format("REASSIGN OWNED BY {0} TO CURRENT_USER; DROP OWNED BY {0}", fmt::join(names, ", ")));
}

void release_roles(Jurisdiction& jurisdiction, ControlConnection& connection) {
  std::string script;
  for (const ReleasedRole& role : roles_to_release(jurisdiction))
    script += role.is_doomed() ? fmt::format("DROP ROLE {};\n", role.sql_name) : restoring_script(role);
  connection.run(script);
  // A login through Trias would put its own password back on a role that it still took for an account's.
  for (Account& account : jurisdiction.store.accounts()) {
    account.role_oid = 0;
    if (account.role == policy::AdminRole::none) {
      jurisdiction.store.remove_account(account.name);
    } else {
      jurisdiction.store.put_account(account);
    }
  }
}

}  // namespace trias::proxy
