// The libraries' ciphers, as sealing.cpp needs them. Everything else should use Sealer and Opener.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "crypto/sealing.hpp"

struct gcry_cipher_handle;

namespace trias::crypto {

constexpr std::size_t block_size = 16;
constexpr std::size_t tag_size = 16;
constexpr std::size_t gcm_nonce_size = 12;

constexpr std::size_t key_size(Cipher cipher) { return cipher == Cipher::aes ? 32 : 16; }

// Must precede any use of libsodium or libgcrypt. Cheap after the first call.
void start_libraries();

struct CloseGcrypt {
  void operator()(gcry_cipher_handle* handle) const;
};
using GcryptHandle = std::unique_ptr<gcry_cipher_handle, CloseGcrypt>;

class BlockCipher {
 public:
  BlockCipher(Cipher cipher, std::string_view key);
  void encrypt(std::string_view blocks, char* out);

 private:
  GcryptHandle handle_;
};

// Writes and reads the ciphertext followed by the tag. If decrypt() fails, the caller must wipe `out`.
class Gcm {
 public:
  virtual ~Gcm() = default;
  virtual void set_key(const char* key) = 0;
  virtual void encrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) = 0;
  [[nodiscard]] virtual bool decrypt(const char* nonce, std::string_view associated, std::string_view text,
                                     char* out) = 0;
};

// The fastest that this CPU runs.
std::unique_ptr<Gcm> make_gcm(Cipher cipher);
// What make_gcm() gives for AES on a CPU without AES instructions.
std::unique_ptr<Gcm> make_portable_aes_gcm();

// RFC 5297: the tag, followed by the ciphertext. The key is twice as long as the cipher's.
// This is libgcrypt's, since OpenSSL 3.0's has no SM4, skips an empty plaintext and is rekeyed for each
// value.
class Siv {
 public:
  Siv(Cipher cipher, std::string_view key);
  void encrypt(std::string_view associated, std::string_view text, char* out);
  // If it fails, the caller must wipe `out`.
  [[nodiscard]] bool decrypt(std::string_view associated, std::string_view text, char* out);

 private:
  GcryptHandle handle_;
};

}  // namespace trias::crypto
