#include "proxy/session/account_work.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "crypto/primitives.hpp"
#include "policy/install/install.hpp"
#include "policy/install/roles.hpp"
#include "policy/rewrite/viewer.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/govern/citus.hpp"

namespace trias::proxy {
namespace {

using policy::AdminRole;
using policy::quote_literal;
using policy::quote_name;
using wire::Task;
using RoleKind = policy::RoleStatement::Kind;

constexpr int most_iterations = 100'000;  // the admin API repeats them at every login

// psql's \password and some drivers hash a password before they send it.
std::string verifier_of(const std::string& password) {
  if (password.empty()) return {};
  if (const auto hashed = wire::Verifier::parse(password)) {
    if (hashed->iterations > most_iterations)
      throw policy::Refusal("22023",
                            fmt::format("a SCRAM verifier may have at most {} iterations", most_iterations));
    return password;
  }
  if (password.size() == 35 && password.starts_with("md5") &&
      password.find_first_not_of("0123456789abcdef", 3) == std::string::npos) {
    throw policy::unsupported("MD5 password hashes are not accepted",
                              "Give the password itself, or a SCRAM-SHA-256 verifier.");
  }
  return verifier_for_new_password(password);
}

const std::string& final_name(const policy::RoleStatement& statement) {
  return statement.kind == RoleKind::rename ? statement.new_name : statement.roles.at(0);
}

bool changes_login(const policy::RoleStatement& statement) {
  return statement.kind == RoleKind::create || statement.kind == RoleKind::alter ||
         statement.kind == RoleKind::rename;
}

void check_logins(const policy::RoleStatement& statement, const Account& sender,
                  const policy::Policy& in_force) {
  if (statement.password && sender.login != policy::LoginMethod::password) {
    throw policy::denied("this account logs in by certificate or LDAP, so Trias keeps no password for it",
                         "Change the password in the directory, or have a new certificate issued.");
  }
  // With no claim to undo, the holder would log in unawares to a role whose settings another had chosen.
  if (statement.kind == RoleKind::rename &&
      in_force.login_of(statement.new_name) != policy::LoginMethod::password) {
    throw policy::denied(fmt::format("{} logs in by certificate or LDAP, so no other role may take that name",
                                     policy::display_name(statement.new_name)),
                         "Use CREATE USER, or rename the role before the policy gives the name its login.");
  }
}

}  // namespace

// A role that Trias didn't make may be a superuser, or belong to another application.
std::string AccountWork::guard_script(const policy::RoleStatement& statement) const {
  std::string script;
  for (const auto* names : {&statement.roles, &statement.granted, &statement.members}) {
    for (const std::string& name : *names) {
      if (statement.kind == RoleKind::create && name == statement.roles[0]) continue;
      std::vector<std::uint32_t> ours{seat_.jurisdiction.store.account(name).value_or(Account()).role_oid};
      for (const Change& change : pending_) {
        if (changes_login(change.statement) && final_name(change.statement) == name)
          ours.push_back(change.role_oid);
      }
      const policy::Refusal foreign =
          policy::denied(fmt::format("role {} was not made through Trias, which leaves it alone",
                                     policy::display_name(name)),
                         "Create a role of your own, and grant it what it needs.");
      script += fmt::format("SELECT {} FROM pg_roles WHERE rolname = {} AND oid <> ALL ('{{{}}}');\n",
                            refuse_sql(foreign), quote_literal(name), fmt::join(ours, ","));
    }
  }
  return script;
}

std::string AccountWork::script_for(const Change& change) const {
  const policy::RoleStatement& statement = change.statement;
  std::string script = guard_script(statement);
  const bool reuses_name =
      statement.kind == RoleKind::create && seat_.jurisdiction.store.account(statement.roles[0]).has_value();
  script += policy::citus_roles_script(statement, reuses_name) + statement.sql + ";\n";
  if (statement.kind == RoleKind::create || statement.kind == RoleKind::rename) {
    const std::string& name = final_name(statement);
    script += fmt::format("ALTER ROLE {} PASSWORD {};\n", quote_name(name),
                          quote_literal(seat_.jurisdiction.secrets.engine_verifier(name)));
  }
  if (statement.kind == RoleKind::create) script += policy::join_role_script(statement.roles[0]);
  if (statement.sets_login) script += policy::hide_activity_script(statement.roles[0]);
  for (const std::string& name : statement.granted) {
    if (statement.grants) script += policy::hide_activity_script(name);
  }
  return script + fmt::format("INSERT INTO trias_private.account_changes VALUES ('{}');", change.marker);
}

Task<> AccountWork::run(const policy::RoleStatement& statement, const policy::Subject& subject,
                        ExecutionPointer execution) {
  const auto role_of = [&](const std::string& name) {
    return seat_.jurisdiction.store.account(name).value_or(Account()).role;
  };
  check_administrators(statement, subject, role_of);
  check_logins(statement, seat_.account, *seat_.jurisdiction.law()->policy);
  Change change{crypto::to_hex(crypto::random_bytes(16)), statement};
  std::string script;
  std::string query;
  co_await seat_.jurisdiction.workers.run([&] {
    if (statement.password) change.statement.password = verifier_of(*statement.password);
    if (pending_.empty()) seat_.database.prepare_for_sessions();
    script = script_for(change);
  });
  if (changes_login(statement)) {
    change.target_role = role_of(statement.roles[0]);
    query = fmt::format(
        "SELECT concat(oid, ' ', CASE WHEN rolvaliduntil < 'infinity' THEN greatest(date_part('epoch', "
        "rolvaliduntil), 1)::bigint ELSE 0 END) "
        "FROM pg_roles WHERE rolname = {}",
        quote_literal(final_name(statement)));
  }
  const std::string answer = co_await seat_.run_as_control(script, query, execution);
  std::istringstream(answer) >> change.role_oid >> change.valid_until;
  pending_.push_back(std::move(change));
}

Task<> AccountWork::close() {
  const std::vector<Change> changes = std::exchange(pending_, {});
  co_await seat_.jurisdiction.workers.run([&] {
    std::vector<std::string> markers(changes.size());
    std::ranges::transform(changes, markers.begin(), &Change::marker);
    policy::NameSet committed;
    ControlConnection connection(seat_.jurisdiction.engine, seat_.database.name());
    for (const auto& row : connection.run(
             fmt::format("DELETE FROM trias_private.account_changes WHERE id = ANY ({}) RETURNING id",
                         policy::text_array(markers)))) {
      committed.insert(row[0]);
    }
    // Before the accounts exist, so that none is let in that the workers would turn away.
    policy::NameSet named;
    for (const Change& change : changes) {
      if (committed.contains(change.marker) && changes_login(change.statement))
        named.insert(final_name(change.statement));
    }
    give_citus_passwords(connection, seat_.jurisdiction.secrets, named);
    policy::NameSet watched;
    seat_.jurisdiction.change_accounts([&](Store& store) {
      for (const Change& change : changes) {
        if (!committed.contains(change.marker)) continue;
        record(change, store);
        if (change.statement.grants)
          watched.insert(change.statement.granted.begin(), change.statement.granted.end());
      }
    });
    std::erase_if(watched, [&](const std::string& name) {
      return !seat_.jurisdiction.law()->policy->users.contains(name);
    });
    seat_.jurisdiction.maintenance.terminate(seat_.jurisdiction.roster.of_accounts(watched));
  });
}

void AccountWork::record(const Change& change, Store& store) const {
  const policy::RoleStatement& statement = change.statement;
  if (statement.kind == RoleKind::drop) {
    for (const std::string& name : statement.roles) store.remove_account(name);
  }
  if (!changes_login(statement)) return;
  Account account{.name = final_name(statement), .role_oid = change.role_oid};
  if (statement.kind != RoleKind::create) {
    const std::optional<Account> known = store.account(statement.roles[0]);
    if (!known || known->role_oid != change.role_oid) return;
    if (statement.kind == RoleKind::rename) {
      account.verifier = known->verifier;
      store.remove_account(known->name);
    } else if (known->role == change.target_role) {
      account = *known;
    } else {
      return;  // it has since become an administrator, who isn't the sender's to change
    }
  }
  record_alteration(change, account);
  store.put_account(account);
}

void AccountWork::record_alteration(const Change& change, Account& account) const {
  if (account.role == AdminRole::none) account.valid_until = change.valid_until;
  if (!change.statement.password) return;
  const bool is_own = account.name == seat_.account.name;
  // Whoever opened this session before a claim isn't the holder.
  if (is_own && (account.claimed != seat_.account.claimed || account.role != seat_.account.role)) return;
  account.verifier = *change.statement.password;
  if (!is_own && account.role == AdminRole::none) account.claimed = false;
}

}  // namespace trias::proxy
