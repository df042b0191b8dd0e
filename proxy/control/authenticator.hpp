// Decides logins, for the SQL port and the admin API alike, and limits the rate of failures.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/control/secrets.hpp"
#include "proxy/control/store.hpp"

namespace trias::proxy {

// Returns a verifier's text. Throws policy::Refusal (22023) for a password that is too short or too long.
std::string verifier_for_new_password(std::string_view password);

// Safe to use from any thread.
class Authenticator {
 public:
  Authenticator(const Store& store, const Secrets& secrets);
  ~Authenticator();

  // Whether this address has failed too often lately, for this name or overall, to be heard now.
  bool throttled(std::string_view address, std::string_view name) const;
  // Nothing if the name is unknown, the password wrong or expired. Counts the failure.
  std::optional<Account> check_password(std::string_view address, std::string_view name, std::string_view password);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::proxy
