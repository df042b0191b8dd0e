// Logins for which a certificate authority or a directory vouches, in place of a password that Trias keeps.
#pragma once

#include <chrono>
#include <string>

#include "policy/refusal.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/govern/workers.hpp"

namespace trias::proxy {

// A refusal of which the audit log is told more than the client.
struct FailedLogin : policy::Refusal {
  FailedLogin(policy::Refusal told, std::string cause) : Refusal(std::move(told)), reason(std::move(cause)) {}
  std::string reason;
};

// Throws policy::Refusal while this address has failed too often.
void check_throttle(const Authenticator& authenticator, std::string_view address, std::string_view user);

struct LoginAttempt {
  Authenticator& authenticator;
  wire::Channel& channel;
  const std::string& address;
  const std::string& user;
  std::chrono::steady_clock::time_point deadline;
};

// Safe to use from any thread.
class Vouching {
 public:
  // Throws FailedLogin or another policy::Refusal, and what the channel throws.
  wire::Task<Account> authenticate(const LoginAttempt& attempt, const Delegation& delegation);

 private:
  // Of their own, so that a directory that stalls, or a long revocation list, holds up nothing else.
  Workers binds_{16};
  Workers certificate_checks_{2};
};

}  // namespace trias::proxy
