// SCRAM-SHA-256 (RFC 5802 and 7677) as PostgreSQL uses it. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trias::wire {

inline constexpr std::string_view scram_plain = "SCRAM-SHA-256";
inline constexpr std::string_view scram_plus = "SCRAM-SHA-256-PLUS";  // bound to the TLS certificate

// What a server keeps in place of a password.
struct Verifier {
  int iterations = 0;
  std::string salt;
  std::string stored_key;
  std::string server_key;

  // Applies SASLprep as libpq does, with a fresh salt.
  static Verifier from_password(std::string_view password, int iterations = 4096);
  static Verifier with_salt(std::string_view password, std::string salt, int iterations);
  // PostgreSQL's text form: SCRAM-SHA-256$iterations:salt$stored:server
  static std::optional<Verifier> parse(std::string_view text);
  std::string text() const;
  bool matches(std::string_view password) const;
};

std::string scram_nonce();

// In both exchanges `binding` is the channel's tls-server-end-point data, empty if it has none. Call the
// steps in order. A malformed message throws ProtocolError.
class ScramServer {
 public:
  ScramServer(Verifier verifier, std::string binding, std::string nonce = scram_nonce());

  // Each followed by a NUL.
  std::string mechanisms() const;
  std::string challenge(std::string_view mechanism, std::string_view client_first);
  // The server's last message, or nothing if the password is wrong.
  std::optional<std::string> verify(std::string_view client_final) const;

 private:
  Verifier verifier_;
  std::string binding_;
  std::string nonce_;
  std::string expected_binding_;
  std::string transcript_;
};

class ScramClient {
 public:
  // PostgreSQL ignores `user`, and takes the name from the start-up packet.
  ScramClient(std::string password, std::string binding, bool plus_offered, std::string nonce = scram_nonce(),
              std::string_view user = {});

  std::string_view mechanism() const { return header_.starts_with('p') ? scram_plus : scram_plain; }
  std::string first() const { return header_ + transcript_; }
  std::string prove(std::string_view server_first);
  // Whether the server has shown that it holds the verifier.
  bool verify(std::string_view server_final) const;

 private:
  std::string password_;
  std::string binding_;
  std::string nonce_;
  std::string header_;
  std::string transcript_;
  std::string server_signature_;
};

}  // namespace trias::wire
