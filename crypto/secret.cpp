#include "crypto/secret.hpp"

#include <openssl/crypto.h>
#include <openssl/rand.h>

#include <stdexcept>

namespace trias::crypto {

Secret Secret::random(std::size_t size) {
  Secret secret(size);
  if (RAND_priv_bytes(reinterpret_cast<unsigned char*>(secret.data()), static_cast<int>(size)) != 1) {
    throw std::runtime_error("OpenSSL could not compute random bytes");
  }
  return secret;
}

Secret Secret::take(std::string& bytes) {
  Secret secret(bytes);
  OPENSSL_cleanse(bytes.data(), bytes.size());
  bytes.clear();
  return secret;
}

Secret Secret::joined(std::initializer_list<std::string_view> parts) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  Secret secret(size);
  char* end = secret.data();
  for (const std::string_view part : parts) end += part.copy(end, part.size());
  return secret;
}

Secret::~Secret() { OPENSSL_cleanse(bytes_.data(), bytes_.size()); }

}  // namespace trias::crypto
