// What the policy's logins make of a stored account.
#pragma once

#include <optional>

#include "proxy/control/store.hpp"

namespace trias::proxy {

// One that logs in by certificate or LDAP counts as claimed, and has no password. The result is not to be
// stored: that claim must end when the policy says otherwise.
Account standing_under(const policy::Policy& policy, Account stored);
std::optional<Account> standing_under(const policy::Policy& policy, const Store& store,
                                      std::string_view name);

}  // namespace trias::proxy
