#include "proxy/wire/scram.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "crypto/primitives.hpp"
#include "proxy/wire/message.hpp"
#include "proxy/wire/saslprep.hpp"

namespace trias::wire {
namespace {

using crypto::from_base64;
using crypto::hmac_sha256;
using crypto::to_base64;

constexpr std::size_t key_size = 32;
constexpr std::size_t salt_size = 16;
constexpr std::size_t nonce_size = 18;
constexpr int max_iterations = 10'000'000;

// How a client's first message starts: it binds the channel; it could, but saw no offer; it can't.
constexpr std::string_view header_bound = "p=tls-server-end-point,,";
constexpr std::string_view header_unoffered = "y,,";
constexpr std::string_view header_unbound = "n,,";

[[noreturn]] void malformed(std::string_view cause) {
  throw ProtocolError(fmt::format("malformed SCRAM message: {}", cause));
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::string_view take_attribute(std::string_view& message, std::string_view prefix) {
  if (!message.starts_with(prefix)) malformed(fmt::format("expected \"{}\"", prefix));
  return take_until(message, ',').substr(prefix.size());
}

std::optional<int> parse_iterations(std::string_view digits) {
  int count = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), count).ptr;
  if (end != digits.data() + digits.size() || count < 1 || count > max_iterations) return std::nullopt;
  return count;
}

std::optional<std::string> parse_key(std::string_view text) {
  auto key = from_base64(text);
  if (key && key->size() != key_size) key.reset();
  return key;
}

std::string exclusive_or(std::string left, std::string_view right) {
  std::transform(left.begin(), left.end(), right.begin(), left.begin(), std::bit_xor<char>());
  return left;
}

struct Keys {
  Keys(std::string_view password, std::string_view salt, int iterations) {
    const std::string salted = crypto::pbkdf2_sha256(prepare_password(password), salt, iterations);
    client = hmac_sha256(salted, "Client Key");
    stored = crypto::sha256(client);
    server = hmac_sha256(salted, "Server Key");
  }
  std::string client;
  std::string stored;
  std::string server;
};

std::string binding_attribute(std::string_view header, std::string_view binding) {
  return to_base64(fmt::format("{}{}", header, header == header_bound ? binding : ""));
}

std::string_view accepted_header(std::string_view mechanism, std::string_view client_first,
                                 bool plus_offered) {
  if (mechanism == scram_plus && plus_offered) {
    if (!client_first.starts_with(header_bound))
      malformed("expected channel binding of type tls-server-end-point");
    return header_bound;
  }
  if (mechanism != scram_plain) throw ProtocolError("the client chose a SASL mechanism that was not offered");
  if (client_first.starts_with(header_unbound)) return header_unbound;
  if (!client_first.starts_with(header_unoffered))
    malformed("expected no channel binding and no authorization identity");
  if (plus_offered) {
    throw ProtocolError(
        "SCRAM channel binding negotiation error: the offer of binding did not reach the client");
  }
  return header_unoffered;
}

}  // namespace

Verifier Verifier::from_password(std::string_view password, int iterations) {
  return with_salt(password, crypto::random_bytes(salt_size), iterations);
}

Verifier Verifier::with_salt(std::string_view password, std::string salt, int iterations) {
  Keys keys(password, salt, iterations);
  return {iterations, std::move(salt), std::move(keys.stored), std::move(keys.server)};
}

std::optional<Verifier> Verifier::parse(std::string_view text) {
  if (take_until(text, '$') != scram_plain) return std::nullopt;
  const auto count = parse_iterations(take_until(text, ':'));
  const auto salt_bytes = from_base64(take_until(text, '$'));
  const auto stored = parse_key(take_until(text, ':'));
  const auto server = parse_key(text);
  if (!count || !salt_bytes || salt_bytes->empty() || !stored || !server) return std::nullopt;
  return Verifier{*count, *salt_bytes, *stored, *server};
}

std::string Verifier::text() const {
  return fmt::format("{}${}:{}${}:{}", scram_plain, iterations, to_base64(salt), to_base64(stored_key),
                     to_base64(server_key));
}

bool Verifier::matches(std::string_view password) const {
  return crypto::equal_secrets(Keys(password, salt, iterations).stored, stored_key);
}

std::string scram_nonce() { return to_base64(crypto::random_bytes(nonce_size)); }

ScramServer::ScramServer(Verifier verifier, std::string binding, std::string nonce)
    : verifier_(std::move(verifier)), binding_(std::move(binding)), nonce_(std::move(nonce)) {}

std::string ScramServer::mechanisms() const {
  std::string list;
  if (!binding_.empty()) list.append(scram_plus).push_back('\0');
  list.append(scram_plain).push_back('\0');
  return list;
}

std::string ScramServer::challenge(std::string_view mechanism, std::string_view client_first) {
  const std::string_view header = accepted_header(mechanism, client_first, !binding_.empty());
  expected_binding_ = binding_attribute(header, binding_);
  const std::string_view bare = client_first.substr(header.size());
  std::string_view rest = bare;
  take_attribute(rest, "n=");
  const std::string_view client_nonce = take_attribute(rest, "r=");
  const auto printable = [](char each) { return each > ' ' && each <= '~'; };
  if (client_nonce.empty() || !std::all_of(client_nonce.begin(), client_nonce.end(), printable)) {
    malformed("the nonce is not printable text");
  }
  nonce_.insert(0, client_nonce);
  std::string reply = fmt::format("r={},s={},i={}", nonce_, to_base64(verifier_.salt), verifier_.iterations);
  transcript_ = fmt::format("{},{},", bare, reply);
  return reply;
}

std::optional<std::string> ScramServer::verify(std::string_view client_final) const {
  const std::size_t proof_at = client_final.rfind(",p=");
  if (proof_at == std::string_view::npos) malformed("it has no proof");
  const auto proof = parse_key(client_final.substr(proof_at + 3));
  if (!proof) malformed("the proof is not 32 bytes in base64");
  std::string_view rest = client_final.substr(0, proof_at);
  const std::string signed_text = transcript_ + std::string(rest);
  if (take_attribute(rest, "c=") != expected_binding_)
    throw ProtocolError("SCRAM channel binding check failed");
  if (take_attribute(rest, "r=") != nonce_) malformed("the nonce does not match");

  const std::string client_key = exclusive_or(*proof, hmac_sha256(verifier_.stored_key, signed_text));
  if (!crypto::equal_secrets(crypto::sha256(client_key), verifier_.stored_key)) return std::nullopt;
  return "v=" + to_base64(hmac_sha256(verifier_.server_key, signed_text));
}

ScramClient::ScramClient(std::string password, std::string binding, bool plus_offered, std::string nonce,
                         std::string_view user)
    : password_(std::move(password)),
      binding_(std::move(binding)),
      nonce_(std::move(nonce)),
      header_(header_unbound),
      transcript_(fmt::format("n={},r={}", user, nonce_)) {
  if (!binding_.empty()) header_ = plus_offered ? header_bound : header_unoffered;
}

std::string ScramClient::prove(std::string_view server_first) {
  std::string_view rest = server_first;
  const std::string_view nonce = take_attribute(rest, "r=");
  if (!nonce.starts_with(nonce_) || nonce == nonce_) malformed("the nonce does not match");
  const auto salt = from_base64(take_attribute(rest, "s="));
  const auto iterations = parse_iterations(take_attribute(rest, "i="));
  if (!salt || !iterations) malformed("invalid salt or iteration count");

  const Keys keys(password_, *salt, *iterations);
  const std::string reply = fmt::format("c={},r={}", binding_attribute(header_, binding_), nonce);
  const std::string signed_text = fmt::format("{},{},{}", transcript_, server_first, reply);
  server_signature_ = "v=" + to_base64(hmac_sha256(keys.server, signed_text));
  return reply + ",p=" + to_base64(exclusive_or(keys.client, hmac_sha256(keys.stored, signed_text)));
}

bool ScramClient::verify(std::string_view server_final) const {
  return !server_signature_.empty() &&
         crypto::equal_secrets(take_until(server_final, ','), server_signature_);
}

}  // namespace trias::wire
