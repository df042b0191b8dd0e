#include "proxy/session/handshake.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "policy/refusal.hpp"
#include "proxy/wire/deadline.hpp"
#include "proxy/wire/scram.hpp"
#include "proxy/wire/startup.hpp"

namespace trias::proxy {
namespace {

namespace authentication = wire::authentication;
using policy::Refusal;
using wire::ProtocolError;
using wire::Writer;

constexpr std::int32_t max_packet_bytes = 10'000;  // of the start-up packet, and of each SASL message

bool means_false(const std::string& value) {
  constexpr std::array words{"false", "f", "off", "no", "n", "0"};
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

class Handshake {
 public:
  Handshake(Gate& gate, wire::Socket socket, Peer peer)
      : gate_(gate), channel_(std::make_unique<wire::Channel>(std::move(socket))), peer_(std::move(peer)) {}

  wire::Task<Arrival> run() {
    const std::function<void()> give_up = [this] {
      refuse({"57014", fmt::format("login took longer than {:g} seconds",
                                   std::chrono::duration<double>(gate_.login_limit).count())});
    };
    const wire::Deadline deadline(channel_->executor(), gate_.login_limit, give_up);
    try {
      Arrival arrival = co_await receive_client();
      if (!deadline.passed()) co_return arrival;
    } catch (const FailedLogin& failure) {
      if (!deadline.passed()) refuse(failure, failure.reason);
    } catch (const Refusal& refusal) {
      if (!deadline.passed()) refuse(refusal);
    } catch (const ProtocolError& error) {
      refuse({"08P01", error.what()});
    } catch (const boost::system::system_error&) {  // no failure: psql hangs up to ask for the password
    }
    co_return std::monostate();
  }

 private:
  wire::Task<Arrival> receive_client() {
    Quota::Ticket login = gate_.logins.take();
    if (!login) {
      throw Refusal("53300",
                    fmt::format("too many logins in progress: the limit is {}", gate_.logins.limit()),
                    "Try again shortly.");
    }
    wire::Cursor packet = co_await negotiate_encryption();
    const std::int32_t code = packet.int32();
    if (code == wire::cancel_request) {
      const CancelKey key{packet.int32(), packet.int32()};
      co_return Canceller{key, std::move(channel_), std::move(login)};
    }
    read_startup(code, packet);
    if (!channel_->encrypted() && !peer_.loopback) {
      throw Refusal("28000", "connections without TLS are taken from loopback only",
                    "Connect with sslmode=require.");
    }
    Account account = co_await authenticate();
    co_return admit(std::move(account));
  }

  // Returns the first packet that is no request for encryption. Each kind may be asked for once.
  wire::Task<wire::Cursor> negotiate_encryption() {
    for (bool gss_declined = false;;) {
      const std::string_view packet = co_await read_packet();
      const std::int32_t code = wire::Cursor(packet).int32();
      const bool wants_tls = code == wire::tls_request;
      if (!wants_tls && code != wire::gss_request) co_return wire::Cursor(packet);
      if (channel_->encrypted() || (!wants_tls && gss_declined))
        throw ProtocolError("encryption was already negotiated");
      if (!channel_->received().empty())
        throw ProtocolError("received unencrypted data after a request for encryption");
      channel_->output() += wants_tls ? 'S' : 'N';
      co_await channel_->flush();
      if (wants_tls) co_await channel_->accept_tls(gate_.tls, gate_.authenticator.takes_certificates());
      gss_declined = true;
    }
  }

  // Returns what follows the length.
  wire::Task<std::string_view> read_packet() {
    while (channel_->received().size() < 4) co_await channel_->receive();
    const std::int32_t length = wire::Cursor(channel_->received()).int32();
    if (length < 8 || length > max_packet_bytes) {
      throw ProtocolError(
          fmt::format("invalid length of startup packet: it must have 8 to {} bytes", max_packet_bytes));
    }
    const auto size = static_cast<std::size_t>(length);
    while (channel_->received().size() < size) co_await channel_->receive();
    const std::string_view packet = channel_->received().substr(4, size - 4);
    channel_->consume(size);
    co_return packet;
  }

  void read_startup(std::int32_t version, wire::Cursor packet) {
    const auto major = static_cast<std::uint16_t>(version >> 16);
    const auto minor = static_cast<std::uint16_t>(version);
    if (major != 3) {
      old_protocol_ = major == 1 || major == 2;
      throw Refusal("0A000",
                    fmt::format("unsupported frontend protocol {}.{}: server supports 3.0", major, minor));
    }
    wire::Startup startup = wire::Startup::read(packet);
    parameters_ = std::move(startup.parameters);
    user_ = parameters_["user"];
    if (user_.empty()) throw Refusal("28000", "no user name specified in startup packet");
    if (minor == 0 && startup.extensions.empty()) return;
    Writer negotiation(channel_->output(), 'v');
    negotiation.int32(wire::protocol_3_0).int32(static_cast<std::int32_t>(startup.extensions.size()));
    for (const std::string& name : startup.extensions) negotiation.string(name);
  }

  wire::Task<Account> authenticate() {
    check_throttle(gate_.authenticator, peer_.address, user_);
    const std::optional<Delegation> delegation = gate_.authenticator.delegation(user_);
    if (!delegation) co_return co_await check_password();
    const LoginAttempt attempt{gate_.authenticator, *channel_, peer_.address, user_,
                               started_ + gate_.login_limit};
    co_return co_await gate_.vouching.authenticate(attempt, *delegation);
  }

  wire::Task<Account> check_password() {
    const Credentials credentials = gate_.authenticator.credentials(user_);
    wire::ScramServer scram(credentials.verifier, channel_->binding());
    Writer(channel_->output(), 'R').int32(authentication::sasl).bytes(scram.mechanisms()).byte('\0');

    wire::Cursor first = co_await exchange();
    const std::string_view mechanism = first.string();
    const std::int32_t size = first.int32();
    if (std::cmp_not_equal(size, first.rest().size())) throw ProtocolError("invalid length of SASL response");
    const std::string challenge = scram.challenge(mechanism, first.rest());
    Writer(channel_->output(), 'R').int32(authentication::sasl_continue).bytes(challenge);

    const wire::Cursor last = co_await exchange();
    // Again, or guesses made side by side would all be heard.
    check_throttle(gate_.authenticator, peer_.address, user_);
    const auto signature = scram.verify(last.rest());
    Account account = proven_account(credentials, signature.has_value());
    Writer(channel_->output(), 'R').int32(authentication::sasl_final).bytes(*signature);
    co_return account;
  }

  wire::Task<wire::Cursor> exchange() {
    co_await channel_->flush();
    const wire::Message reply = co_await channel_->read_message(max_packet_bytes);
    if (reply.type() == 'X') throw boost::system::system_error(boost::asio::error::eof);
    if (reply.type() != 'p') throw ProtocolError("expected a SASL response");
    co_return wire::Cursor(reply.body());
  }

  // The account is read afresh, since its password may have been changed while the client took its time.
  Account proven_account(const Credentials& used, bool proof_holds) {
    Credentials present = gate_.authenticator.credentials(user_);
    if (proof_holds && present.account && present.verifier.stored_key == used.verifier.stored_key) {
      return std::move(*present.account);
    }
    gate_.authenticator.count_failure(peer_.address, user_);
    throw FailedLogin({"28P01", fmt::format("password authentication failed for user \"{}\"", user_)},
                      std::string(present.account ? "wrong password" : present.obstacle));
  }

  Admitted admit(Account account) {
    if (const auto replication = parameters_.extract("replication");
        replication && !means_false(replication.mapped())) {
      throw policy::denied("replication connections are closed to clients",
                           "Connect without the replication option.");
    }
    Quota::Ticket ticket = gate_.connections.take();
    if (!ticket) {
      throw Refusal(
          "53300", fmt::format("sorry, too many clients already: the limit is {}", gate_.connections.limit()),
          "Close idle connections, or raise the limit.");
    }
    Writer(channel_->output(), 'R').int32(authentication::ok);
    return {{std::move(channel_), client(), std::move(account), std::move(parameters_)}, std::move(ticket)};
  }

  void refuse(const Refusal& refusal, std::string_view private_reason = {}) {
    if (!user_.empty()) record(refusal, private_reason.empty() ? refusal.what() : private_reason);
    std::string words = channel_->output();
    if (old_protocol_) {
      words = fmt::format("EFATAL:  {}\n{}", refusal.what(), '\0');
    } else {
      wire::Report("FATAL", refusal.sqlstate, refusal.what(), refusal.hint).write(words, 'E');
    }
    channel_->close_with(words);
  }

  void record(const Refusal& refusal, std::string_view reason) {
    const std::string address = client();
    try {
      gate_.auditor.record(
          {.user = user_,
           .client = address,
           .application = parameters_["application_name"],
           .database = parameters_["database"],
           .action = "login"},
          {.outcome = audit::Outcome::denied, .sqlstate = refusal.sqlstate, .reason = reason});
    } catch (const audit::WriteError& error) {
      spdlog::error("a failed login from {} was not recorded: {}", address, error.what());
    }
  }

  std::string client() const {
    if (!peer_.address.contains(':')) return fmt::format("{}:{}", peer_.address, peer_.port);
    return fmt::format("[{}]:{}", peer_.address, peer_.port);
  }

  Gate& gate_;
  std::unique_ptr<wire::Channel> channel_;
  Peer peer_;
  std::map<std::string, std::string> parameters_;
  std::string user_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  bool old_protocol_ = false;  // whose errors are plain text
};

}  // namespace

Quota::Ticket Quota::take() {
  for (int left = left_; left > 0;) {
    if (left_.compare_exchange_weak(left, left - 1)) return Ticket(this);
  }
  return nullptr;
}

wire::Task<Arrival> shake_hands(Gate& gate, wire::Socket socket, Peer peer) {
  Handshake handshake(gate, std::move(socket), std::move(peer));
  co_return co_await handshake.run();
}

}  // namespace trias::proxy
