// Decides logins, for the SQL port and the admin API alike, and limits the rate of failures.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/control/secrets.hpp"
#include "proxy/control/store.hpp"
#include "proxy/wire/scram.hpp"

namespace trias::proxy {

// Returns a verifier's text. Throws policy::Refusal (22023) for a password that is too short or too long.
std::string verifier_for_new_password(std::string_view password);

// What a login under some name is checked against.
struct Credentials {
  std::optional<Account> account;  // set only if it may log in
  wire::Verifier verifier;         // for a name without a password, a stable stand-in that nothing matches
  std::string_view obstacle;       // why there is no account; for the audit log, never for the client
};

// A name for which, by the policy, a certificate authority or a directory vouches.
struct Delegation {
  policy::LoginMethod method;
  std::filesystem::path sources;   // logins.yaml
  std::optional<Account> account;  // set only if it may log in
  std::string_view obstacle;
};

// Safe to use from any thread. An `address` is an IP address, without a port.
class Authenticator {
 public:
  using PolicyInForce = std::function<std::shared_ptr<const policy::Policy>()>;

  Authenticator(const Store& store, const Secrets& secrets, PolicyInForce policy,
                std::filesystem::path login_sources = {});
  ~Authenticator();

  // Whether this address has failed too often lately, for this name or overall, to be heard now.
  bool throttled(std::string_view address, std::string_view name) const;
  // Nothing if the name is unknown, the password wrong or expired. Counts the failure.
  std::optional<Account> check_password(std::string_view address, std::string_view name,
                                        std::string_view password);

  // The two halves of check_password, for a caller that checks a SCRAM proof between them.
  Credentials credentials(std::string_view name) const;
  void count_failure(std::string_view address, std::string_view name);

  // Nothing for a name that logs in by its password. For any other, no password passes the checks above.
  std::optional<Delegation> delegation(std::string_view name) const;
  bool takes_certificates() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::proxy
