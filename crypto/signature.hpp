// Ed25519 signatures, and the hash chain that lets one signature cover all that came before it.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "crypto/secret.hpp"

namespace trias::crypto {

inline constexpr std::size_t public_key_bytes = 32;
inline constexpr std::size_t signature_bytes = 64;

class SigningKey {
 public:
  // The same 32 bytes always give the same key.
  explicit SigningKey(std::string_view seed);

  const std::string& public_key() const { return public_key_; }
  std::string sign(std::string_view message) const;

 private:
  Secret secret_;
  std::string public_key_;
};

bool is_signed(std::string_view message, std::string_view signature, std::string_view public_key);

// Starts as 32 zeros.
struct HashChain {
  std::array<char, 32> value{};

  // The value becomes SHA-256(value, bytes).
  void add(std::string_view bytes);
  std::string_view view() const { return {value.data(), value.size()}; }
  bool operator==(const HashChain&) const = default;
};

}  // namespace trias::crypto
