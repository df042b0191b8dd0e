// SCRAM-SHA-256 (RFC 5802 and 7677) as PostgreSQL uses it. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trias::wire {

// What a server keeps in place of a password.
struct Verifier {
  int iterations = 0;
  std::string salt;
  std::string stored_key;
  std::string server_key;

  // Applies SASLprep as libpq does, with a fresh salt.
  static Verifier from_password(std::string_view password, int iterations = 4096);
  // PostgreSQL's text form: SCRAM-SHA-256$iterations:salt$stored:server
  static std::optional<Verifier> parse(std::string_view text);
  std::string text() const;
  bool matches(std::string_view password) const;
};

}  // namespace trias::wire
