// What becomes of the accounts' roles when a whole upstream is released. Calls block.
#pragma once

#include "proxy/adopt/outline.hpp"
#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

// Those whose roles are dropped: the administrators, unless they were adopted.
std::vector<Account> doomed_accounts(Jurisdiction& jurisdiction);

void outline_roles(Jurisdiction& jurisdiction, Outline& outline);
// Before the policy goes. An account that logs in by certificate or LDAP may still have a password that the
// data administrator chose, which would then open it.
void forget_unused_passwords(Jurisdiction& jurisdiction);
// In each database, what they still own goes to the control role, and their privileges go.
void disown_administrators(Jurisdiction& jurisdiction, ControlConnection& connection);
// Afterwards only the administrators have accounts, and those are for the admin API alone.
void release_roles(Jurisdiction& jurisdiction, ControlConnection& connection);

}  // namespace trias::proxy
