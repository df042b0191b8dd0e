#include <fmt/format.h>

#include <algorithm>
#include <boost/json/array.hpp>
#include <ctime>
#include <functional>

#include "crypto/primitives.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/admin/call.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/login/standing.hpp"
#include "proxy/wire/scram.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;
using policy::AdminRole;
using policy::display_name;
using policy::role_name;

constexpr std::int64_t invitation_seconds = std::int64_t{7} * 24 * 60 * 60;
constexpr std::size_t code_bytes = 16;  // too many to guess, so a fast hash protects them

std::string hash_of(const std::string& code) { return crypto::to_hex(crypto::sha256(code)); }

bool is_invited(const Account& account) {
  return account.invitation && account.invitation->expires > std::time(nullptr);
}

// The role whose members give out this kind of invitation.
AdminRole issuer_of(const Invitation& invitation) {
  return invitation.role == AdminRole::none ? AdminRole::security : invitation.role;
}

policy::LoginMethod login_of(const Call& call, const Account& account) {
  return call.governor.policy_in_force()->login_of(account.name);
}

// Runs `change` under the governor's lock, with the caller's account as it is now. A reset or a dismissal
// may have come since the password was checked, and the call must not undo or outlive it.
void change_as_caller(const Call& call, const std::function<void(Store&, Account)>& change) {
  call.governor.change_accounts([&](Store& store) {
    const std::optional<Account> now = store.account(call.caller.name);
    if (!now || now->verifier != call.caller.verifier || now->role_oid != call.caller.role_oid ||
        now->role != call.caller.role || login_of(call, *now) != call.caller.login) {
      throw ApiError(Status::unauthenticated, "your account changed during this call: log in again");
    }
    change(store, *now);
  });
}

Account named_account(const Call& call, const Store& store) {
  const std::string name = call.text("name");
  if (auto account = store.account(name)) return std::move(*account);
  throw ApiError(Status::not_found, fmt::format("there is no account {}: a data administrator makes one with "
                                                "CREATE USER",
                                                display_name(name)));
}

void check_may_join(const Call& call, const Account& account, AdminRole role) {
  const std::string name = display_name(account.name);
  if (account.role != AdminRole::none) {
    throw ApiError(Status::forbidden,
                   fmt::format("{} holds the {} role: an administrator has no second role and no clearance",
                               name, role_name(account.role)));
  }
  if (role != AdminRole::none && call.governor.has_entry(account.name)) {
    throw ApiError(
        Status::forbidden,
        fmt::format("{} has an entry under users in the policy, so it can't be an administrator", name));
  }
}

void check_no_other_invitation(const Call& call, const Account& account, AdminRole role) {
  if (!is_invited(account) || account.invitation->role == role) return;
  // An entry voids an invitation to a role, which therefore can't be used to keep an account from its claim.
  if (role == AdminRole::none && call.governor.has_entry(account.name)) return;
  throw ApiError(
      Status::conflict,
      fmt::format("{} has a pending invitation of another kind; it must first expire, or be withdrawn "
                  "with `account dismiss` by one of the {} administrators",
                  display_name(account.name), role_name(issuer_of(*account.invitation))));
}

json::value invite(const Call& call, AdminRole role) {
  const std::string code = crypto::to_hex(crypto::random_bytes(code_bytes));
  const Invitation invitation{hash_of(code), role, std::time(nullptr) + invitation_seconds};
  change_as_caller(call, [&](Store& store, const Account&) {
    Account account = named_account(call, store);
    check_may_join(call, account, role);
    if (const auto login = login_of(call, account); login != policy::LoginMethod::password) {
      throw ApiError(Status::conflict, fmt::format("{} has login: {} in the policy, so it needs no claim",
                                                   display_name(account.name), login_name(login)));
    }
    check_no_other_invitation(call, account, role);
    account.invitation = invitation;
    store.put_account(account);
  });
  return json::object{{"code", code}, {"expires", invitation.expires}};
}

void check_code(const Account& account, const std::string& code) {
  if (is_invited(account) && crypto::equal_secrets(account.invitation->code_hash, hash_of(code))) return;
  throw ApiError(Status::forbidden,
                 "the code is wrong, used, expired or for another account: ask for a new one");
}

void remove_from_role(Store& store, Account member) {
  std::vector<Account> accounts = store.accounts();
  const auto is_colleague = [&](const Account& other) {
    return other.role == member.role && other.name != member.name;
  };
  if (std::none_of(accounts.begin(), accounts.end(), is_colleague)) {
    throw ApiError(Status::conflict, fmt::format("{} is the last {} administrator: invite another first",
                                                 display_name(member.name), role_name(member.role)));
  }
  // The member may know codes that are still good, and could come back through another account.
  for (Account& account : accounts) {
    if (!account.invitation || issuer_of(*account.invitation) != member.role) continue;
    account.invitation.reset();
    store.put_account(account);
  }
  member.role = AdminRole::none;
  member.claimed = false;
  store.put_account(member);
}

std::string_view invitation_kind(const Account& account) {
  if (!is_invited(account)) return "none";
  return account.invitation->role == AdminRole::none ? "claim" : role_name(account.invitation->role);
}

}  // namespace

json::value list_accounts(const Call& call) {
  json::array list;
  const auto in_force = call.governor.policy_in_force();
  for (const Account& stored : call.store.accounts()) {
    const Account account = standing_under(*in_force, stored);
    list.push_back(json::object{{"name", account.name},
                                {"role", role_name(account.role)},
                                {"login", login_name(account.login)},
                                {"claimed", account.claimed},
                                {"in_policy", call.governor.has_entry(account.name)},
                                {"invitation", invitation_kind(account)}});
  }
  return json::object{{"accounts", std::move(list)}};
}

json::value invite_account(const Call& call) { return invite(call, AdminRole::none); }

json::value invite_administrator(const Call& call) { return invite(call, call.caller.role); }

json::value claim_account(const Call& call) {
  const std::string password = call.text("password");
  const std::string verifier = verifier_for_new_password(password);
  if (wire::Verifier::parse(call.caller.verifier).value().matches(password)) {
    throw ApiError(Status::unprocessable,
                   "the new password must differ from the current one, which a data administrator may know");
  }
  AdminRole role = AdminRole::none;
  change_as_caller(call, [&](Store& store, Account account) {
    check_code(account, call.text("code"));
    role = account.invitation->role;
    check_may_join(call, account, role);
    // An expiry that a data administrator set must not lock another role's member out.
    if (role != AdminRole::none) account.valid_until = 0;
    account.role = role;
    account.verifier = verifier;
    account.claimed = true;
    account.invitation.reset();
    store.put_account(account);
  });
  return json::object{{"role", role_name(role)}};
}

json::value dismiss_administrator(const Call& call) {
  bool was_member = false;
  change_as_caller(call, [&](Store& store, const Account& caller) {
    Account account = named_account(call, store);
    was_member = account.role == caller.role;
    if (was_member) return remove_from_role(store, std::move(account));
    if (!is_invited(account) || issuer_of(*account.invitation) != caller.role) {
      throw ApiError(Status::forbidden,
                     fmt::format("{} is not among the {} administrators, nor invited by them",
                                 display_name(account.name), role_name(caller.role)));
    }
    account.invitation.reset();
    store.put_account(account);
  });
  return json::object{{"was_member", was_member}};
}

json::value change_password(const Call& call) {
  const std::string verifier = verifier_for_new_password(call.text("password"));
  change_as_caller(call, [&](Store& store, Account account) {
    account.verifier = verifier;
    store.put_account(account);
  });
  return json::object{};
}

}  // namespace trias::proxy
