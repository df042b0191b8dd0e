// What adoptions have changed, so that a release can undo it. It lies in the control store, since it holds
// the roles' former passwords.
#pragma once

#include <boost/json/array.hpp>
#include <map>

#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

struct AdoptedRole {
  std::uint32_t oid = 0;
  std::string name;
  std::optional<std::string>
      password;  // as the engine stored it, empty for none; absent if that can't be read
  std::int64_t valid_until = 0;
  std::string track_activities;  // its own setting, if it had one

  // Empty unless Trias can check logins against the password.
  std::string verifier() const;
};

class Ledger {
 public:
  explicit Ledger(Jurisdiction& jurisdiction) : jurisdiction_(jurisdiction) {}

  // Before the engine commits `transaction`. The entry counts once settle() has found that it did.
  void enter(const std::string& transaction, const std::string& database,
             const std::vector<AdoptedRole>& roles, const boost::json::array& moves);
  // Makes the accounts of each adoption that has committed, and forgets those that never will. Call it within
  // change_accounts.
  void settle();

  std::map<std::uint32_t, AdoptedRole> roles() const;
  boost::json::array moves(const std::string& database) const;
  policy::NameSet databases() const;

  void forget_moves(const std::string& database);
  // Once the whole engine is released.
  void close();

 private:
  std::string fate_of(const std::string& transaction) const;

  Jurisdiction& jurisdiction_;
};

bool is_released(const Store& store);

// At a start, in case the last server stopped in the middle of an adoption.
void settle_adoptions(Jurisdiction& jurisdiction);

}  // namespace trias::proxy
