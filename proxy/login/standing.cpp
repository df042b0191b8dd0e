#include "proxy/login/standing.hpp"

namespace trias::proxy {

Account standing_under(const policy::Policy& policy, Account stored) {
  stored.login = policy.login_of(stored.name);
  if (stored.login == policy::LoginMethod::password) return stored;
  stored.claimed = true;
  stored.verifier.clear();
  return stored;
}

std::optional<Account> standing_under(const policy::Policy& policy, const Store& store,
                                      std::string_view name) {
  std::optional<Account> stored = store.account(name);
  if (!stored) return std::nullopt;
  return standing_under(policy, std::move(*stored));
}

}  // namespace trias::proxy
