#include "proxy/control/authenticator.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <ctime>
#include <mutex>

#include "crypto/primitives.hpp"
#include "policy/refusal.hpp"
#include "proxy/control/throttle.hpp"
#include "proxy/login/standing.hpp"

namespace trias::proxy {
namespace {

constexpr int min_password_characters = 8;
constexpr std::size_t max_password_bytes = 1024;

// A throttled attempt is not counted, so one stale password uses a tenth of its address's allowance at most.
constexpr int failures_per_name = 60;
constexpr int failures_per_address = 600;

// One IPv6 host can use a whole /64, so that counts as one address.
std::string origin_of(std::string_view address) {
  std::string text(address.substr(0, address.find('%')));
  in6_addr parsed{};
  if (inet_pton(AF_INET6, text.c_str(), &parsed) != 1 || IN6_IS_ADDR_V4MAPPED(&parsed)) return text;
  return crypto::to_hex({reinterpret_cast<const char*>(&parsed), 8});
}

// Hashed, so that a long name takes no more memory.
std::string name_key(const std::string& origin, std::string_view name) {
  return crypto::sha256(fmt::format("{} {}", origin, name));
}

bool has_expired(const Account& account) {
  return account.valid_until != 0 && account.valid_until <= std::time(nullptr);
}

}  // namespace

std::string verifier_for_new_password(std::string_view password) {
  if (password.size() > max_password_bytes) {
    throw policy::Refusal("22023", fmt::format("a password may have at most {} bytes", max_password_bytes),
                          "Choose a shorter password.");
  }
  if (icu::UnicodeString::fromUTF8(password).countChar32() < min_password_characters) {
    throw policy::Refusal("22023",
                          fmt::format("a password must have at least {} characters", min_password_characters),
                          "Choose a longer password.");
  }
  if (password.contains('\0')) {
    throw policy::Refusal("22023", "a password can't contain a NUL character", "Choose another password.");
  }
  return wire::Verifier::from_password(password).text();
}

struct Authenticator::State {
  State(const Store& accounts, const Secrets& secrets, PolicyInForce in_force, std::filesystem::path sources)
      : store(accounts),
        policy(std::move(in_force)),
        login_sources(std::move(sources)),
        salt_key(secrets.key_for("stand-in salt")) {}

  const Store& store;
  const PolicyInForce policy;
  const std::filesystem::path login_sources;
  const std::string salt_key;
  const wire::Verifier stand_in = wire::Verifier::from_password(crypto::to_hex(crypto::random_bytes(32)));

  std::mutex mutex;
  Throttle by_name{failures_per_name};
  Throttle by_address{failures_per_address};
};

Authenticator::Authenticator(const Store& store, const Secrets& secrets, PolicyInForce policy,
                             std::filesystem::path login_sources)
    : state_(std::make_unique<State>(store, secrets, std::move(policy), std::move(login_sources))) {}

Authenticator::~Authenticator() = default;

bool Authenticator::throttled(std::string_view address, std::string_view name) const {
  const std::string origin = origin_of(address);
  const std::string key = name_key(origin, name);
  const auto now = Throttle::Clock::now();
  const std::lock_guard lock(state_->mutex);
  return state_->by_address.exhausted(origin, now) || state_->by_name.exhausted(key, now);
}

void Authenticator::count_failure(std::string_view address, std::string_view name) {
  const std::string origin = origin_of(address);
  const std::string key = name_key(origin, name);
  const auto now = Throttle::Clock::now();
  const std::lock_guard lock(state_->mutex);
  state_->by_address.count(origin, now);
  state_->by_name.count(key, now);
}

// Both verifiers are worked out for every name, so that the time taken doesn't tell which names exist.
Credentials Authenticator::credentials(std::string_view name) const {
  wire::Verifier stand_in = state_->stand_in;
  stand_in.salt = crypto::hmac_sha256(state_->salt_key, name).substr(0, stand_in.salt.size());
  const std::string stand_in_text = stand_in.text();
  std::optional<Account> account = standing_under(*state_->policy(), state_->store, name);
  const auto verifier = wire::Verifier::parse(account ? account->verifier : stand_in_text);

  if (!account) return {std::nullopt, stand_in, "no such account"};
  if (!verifier) return {std::nullopt, stand_in, "the account has no password"};
  if (has_expired(*account)) return {std::nullopt, *verifier, "the password has expired"};
  return {std::move(account), *verifier, {}};
}

std::optional<Delegation> Authenticator::delegation(std::string_view name) const {
  const std::shared_ptr<const policy::Policy> in_force = state_->policy();
  if (in_force->login_of(name) == policy::LoginMethod::password) return std::nullopt;
  Delegation found{in_force->login_of(name), state_->login_sources,
                   standing_under(*in_force, state_->store, name)};
  if (!found.account) {
    found.obstacle = "no such account";
  } else if (has_expired(*found.account)) {
    found.account.reset();
    found.obstacle = "the account has expired";
  }
  return found;
}

bool Authenticator::takes_certificates() const {
  const std::shared_ptr<const policy::Policy> in_force = state_->policy();
  return std::ranges::any_of(in_force->users, [](const auto& entry) {
    return entry.second.login == policy::LoginMethod::certificate;
  });
}

std::optional<Account> Authenticator::check_password(std::string_view address, std::string_view name,
                                                     std::string_view password) {
  Credentials found = credentials(name);
  if (password.size() <= max_password_bytes && found.verifier.matches(password) && found.account) {
    return std::move(found.account);
  }
  count_failure(address, name);
  return std::nullopt;
}

}  // namespace trias::proxy
