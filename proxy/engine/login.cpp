#include "proxy/engine/login.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <optional>

#include "crypto/primitives.hpp"
#include "proxy/engine/dial.hpp"
#include "proxy/wire/deadline.hpp"
#include "proxy/wire/scram.hpp"
#include "proxy/wire/startup.hpp"

namespace trias::proxy {
namespace {

namespace authentication = wire::authentication;
using wire::ProtocolError;
using wire::Writer;

constexpr std::size_t max_greeting_bytes = 1 << 20;
constexpr std::chrono::seconds login_limit{60};

std::string md5_hex(const std::string& data) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  std::size_t size = 0;
  if (EVP_Q_digest(nullptr, "MD5", nullptr, data.data(), data.size(), digest, &size) != 1) {
    throw std::runtime_error("it asks for MD5, which OpenSSL does not provide");
  }
  return crypto::to_hex({reinterpret_cast<const char*>(digest), size});
}

// Answers the engine's Authentication messages, into the channel's output.
class Prover {
 public:
  Prover(wire::Channel& channel, std::string user, std::string password)
      : channel_(channel), user_(std::move(user)), password_(std::move(password)) {}

  bool accepted() const { return accepted_; }

  void answer(wire::Cursor request) {
    const std::int32_t code = request.int32();
    if (scram_) {
      continue_scram(code, request.rest());
    } else if (code == authentication::ok) {
      accepted_ = true;
    } else if (code == authentication::sasl) {
      begin_scram(request);
    } else if (code == authentication::cleartext) {
      Writer(channel_.output(), 'p').string(password_);
    } else if (code == authentication::md5) {
      const std::string salt(request.bytes(4));
      Writer(channel_.output(), 'p').string("md5" + md5_hex(md5_hex(password_ + user_) + salt));
    } else {
      throw ProtocolError(
          fmt::format("it asks for authentication method {}, which Trias does not support", code));
    }
  }

 private:
  void begin_scram(wire::Cursor mechanisms) {
    bool plus_offered = false;
    for (auto name = mechanisms.string(); !name.empty(); name = mechanisms.string()) {
      plus_offered = plus_offered || name == wire::scram_plus;
    }
    scram_.emplace(password_, channel_.binding(), plus_offered);
    const std::string first = scram_->first();
    Writer(channel_.output(), 'p')
        .string(scram_->mechanism())
        .int32(static_cast<std::int32_t>(first.size()))
        .bytes(first);
  }

  void continue_scram(std::int32_t code, std::string_view data) {
    if (code == authentication::sasl_continue) {
      const std::string proof = scram_->prove(data);
      Writer(channel_.output(), 'p').bytes(proof);
    } else if (code == authentication::sasl_final && scram_->verify(data)) {
      scram_.reset();
    } else {
      throw ProtocolError("it did not prove that it holds the password's verifier");
    }
  }

  wire::Channel& channel_;
  std::string user_;
  std::string password_;
  std::optional<wire::ScramClient> scram_;  // while an exchange is under way
  bool accepted_ = false;
};

void write_startup(std::string& out, const std::map<std::string, std::string>& startup) {
  Writer packet(out, 0);
  packet.int32(wire::protocol_3_0);
  for (const auto& [name, value] : startup) packet.string(name).string(value);
  packet.byte('\0');
}

void note_greeting(EngineLogin& login, const wire::Message& message) {
  wire::Cursor body(message.body());
  if (message.type() == 'K') {
    login.key.process = body.int32();
    login.key.secret = body.int32();
    return;
  }
  if (message.type() == 'S') {
    const std::string name(body.string());
    login.parameters[name] = body.string();
  } else if (message.type() != 'N') {
    throw ProtocolError("it sent an unexpected message after login");
  }
  login.greeting += message.bytes;
}

wire::Task<> converse(EngineLogin& login, Prover& prover) {
  for (;;) {
    co_await login.channel->flush();
    const wire::Message message =
        co_await login.channel->read_message(max_greeting_bytes - login.greeting.size());
    if (message.type() == 'E') throw LoginRefused(wire::Report::parse(message.body()));
    if (prover.accepted()) {
      if (message.type() == 'Z') co_return;
      note_greeting(login, message);
    } else if (message.type() == 'R') {
      prover.answer(wire::Cursor(message.body()));
    } else if (message.type() != 'N') {
      throw ProtocolError("it sent an unexpected message during login");
    }
  }
}

LoginRefused unreachable(std::string_view cause) {
  return LoginRefused(
      wire::Report("FATAL", "08006", fmt::format("could not connect to the engine: {}", cause)));
}

}  // namespace

wire::Task<EngineLogin> log_in_to_engine(const EngineAddress& engine,
                                         std::map<std::string, std::string> startup, std::string password) {
  EngineLogin login;
  try {
    login.key.turn = engine.turn();
    login.channel = co_await dial(engine, login.key.turn);
    const std::function<void()> give_up = [&] { login.channel->close(); };
    const wire::Deadline deadline(login.channel->executor(), login_limit, give_up);
    write_startup(login.channel->output(), startup);
    Prover prover(*login.channel, startup["user"], std::move(password));
    co_await converse(login, prover);
  } catch (const LoginRefused&) {
    throw;
  } catch (const boost::system::system_error& error) {
    const bool timed_out = error.code() == boost::asio::error::operation_aborted;
    throw unreachable(timed_out ? "it did not answer in time" : error.code().message());
  } catch (const std::runtime_error& error) {
    throw unreachable(error.what());
  }
  co_return login;
}

wire::Task<> cancel_in_engine(const EngineAddress& engine, CancelKey key) {
  try {
    const auto channel = co_await dial(engine, key.turn);
    const std::function<void()> give_up = [&] { channel->close(); };
    const wire::Deadline deadline(channel->executor(), engine_connect_limit, give_up);
    Writer(channel->output(), 0).int32(wire::cancel_request).int32(key.process).int32(key.secret);
    co_await channel->flush();
    co_await channel->receive();
  } catch (const std::runtime_error&) {  // the engine's only answer is to close the connection
  }
}

}  // namespace trias::proxy
