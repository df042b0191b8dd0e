#include "proxy/login/vouching.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <boost/asio/error.hpp>

#include "policy/model/text.hpp"
#include "proxy/login/authorities.hpp"
#include "proxy/login/directory.hpp"
#include "proxy/wire/startup.hpp"

namespace trias::proxy {
namespace {

constexpr std::size_t max_password_message_bytes = 10'000;

// Why the login fails, or nothing if it passes.
using Objection = std::optional<std::string>;

Objection certificate_objection(const LoginSource& source, const std::string& account,
                                const std::vector<std::string>& chain) {
  const Authorities authorities(source.ca_file, source.crl_file);
  try {
    const std::string holder = authorities.holder_of(chain);
    if (holder == source.name_of(account)) return std::nullopt;
    return "the certificate is for " + policy::shown(holder);
  } catch (const UnsoundCertificate& error) {
    return fmt::format("no valid certificate: {}", error.what());
  }
}

policy::Refusal failure_of(policy::LoginMethod method, const std::string& user) {
  if (method == policy::LoginMethod::ldap)
    return {"28P01", fmt::format("LDAP authentication failed for user \"{}\"", user)};
  return {
      "28000", fmt::format("certificate authentication failed for user \"{}\"", user),
      "Connect over TLS, with the sslcert and sslkey that were issued for this account. The audit log has "
      "the cause."};
}

// Returns only if `examine` has no objection. The source is read afresh, so that a change needs no restart.
void judge_login(const LoginAttempt& attempt, const Delegation& delegation,
                 const std::function<Objection(const LoginSource&)>& examine) {
  // Again, or guesses that were queued side by side would all be heard.
  check_throttle(attempt.authenticator, attempt.address, attempt.user);
  Objection objection(delegation.obstacle);
  try {
    if (delegation.account) objection = examine(read_login_source(delegation.sources, delegation.method));
  } catch (const std::runtime_error& error) {
    const std::string message =
        fmt::format("{} logins can't be checked at present", login_name(delegation.method));
    spdlog::warn("{}: {}", message, error.what());
    throw FailedLogin({"08001", message, "Try again shortly. The server's log has the cause."}, error.what());
  }
  if (!objection) return;
  attempt.authenticator.count_failure(attempt.address, attempt.user);
  throw FailedLogin(failure_of(delegation.method, attempt.user), *objection);
}

wire::Task<std::string> ask_for_password(wire::Channel& channel) {
  wire::Writer(channel.output(), 'R').int32(wire::authentication::cleartext);
  co_await channel.flush();
  const wire::Message reply = co_await channel.read_message(max_password_message_bytes);
  if (reply.type() == 'X') throw boost::system::system_error(boost::asio::error::eof);
  wire::Cursor body(reply.body());
  const std::string_view password = reply.type() == 'p' ? body.string() : "";
  if (reply.type() != 'p' || !body.rest().empty()) throw wire::ProtocolError("expected a password");
  co_return std::string(password);
}

}  // namespace

void check_throttle(const Authenticator& authenticator, std::string_view address, std::string_view user) {
  if (!authenticator.throttled(address, user)) return;
  throw policy::Refusal("28000", "too many failed logins from this address",
                        "Wait a minute, then try again.");
}

wire::Task<Account> Vouching::authenticate(const LoginAttempt& attempt, const Delegation& delegation) {
  if (delegation.method == policy::LoginMethod::certificate) {
    const std::vector<std::string> chain = attempt.channel.peer_certificates();
    const auto check = [&](const LoginSource& source) {
      return certificate_objection(source, attempt.user, chain);
    };
    co_await certificate_checks_.run([&] { judge_login(attempt, delegation, check); });
  } else {
    const std::string password = co_await ask_for_password(attempt.channel);
    const auto ask = [&](const LoginSource& source) {
      return directory_objection(source, attempt.user, password, attempt.deadline);
    };
    co_await binds_.run([&] { judge_login(attempt, delegation, ask); });
  }
  co_return delegation.account.value();
}

}  // namespace trias::proxy
