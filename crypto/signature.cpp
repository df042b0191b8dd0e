// OpenSSL 3's own interface allocates for each digest, which costs as much as hashing a short entry.
#define OPENSSL_API_COMPAT 10101

#include "crypto/signature.hpp"

#include <openssl/sha.h>
#include <sodium.h>

#include <stdexcept>

#include "crypto/ciphers.hpp"

namespace trias::crypto {
namespace {

const unsigned char* bytes_in(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* bytes_out(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

}  // namespace

SigningKey::SigningKey(std::string_view seed)
    : secret_(crypto_sign_SECRETKEYBYTES), public_key_(public_key_bytes, '\0') {
  if (seed.size() != crypto_sign_SEEDBYTES) throw std::invalid_argument("a signing key's seed has 32 bytes");
  start_libraries();
  crypto_sign_seed_keypair(bytes_out(public_key_.data()), bytes_out(secret_.data()), bytes_in(seed));
}

std::string SigningKey::sign(std::string_view message) const {
  std::string signature(signature_bytes, '\0');
  crypto_sign_detached(bytes_out(signature.data()), nullptr, bytes_in(message), message.size(),
                       bytes_in(secret_.view()));
  return signature;
}

bool is_signed(std::string_view message, std::string_view signature, std::string_view public_key) {
  start_libraries();
  return signature.size() == signature_bytes && public_key.size() == public_key_bytes &&
         crypto_sign_verify_detached(bytes_in(signature), bytes_in(message), message.size(),
                                     bytes_in(public_key)) == 0;
}

void HashChain::add(std::string_view bytes) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, value.data(), value.size());
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(bytes_out(value.data()), &context);
}

}  // namespace trias::crypto
