#include "crypto/ciphers.hpp"

#include <gcrypt.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <stdexcept>
#include <string>

namespace trias::crypto {
namespace {

using Byte = unsigned char;

const Byte* bytes(const char* text) { return reinterpret_cast<const Byte*>(text); }
Byte* bytes(char* text) { return reinterpret_cast<Byte*>(text); }

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("the library could not compute AES-GCM");
}

void check(gcry_error_t error) {
  if (error != 0) throw std::runtime_error(std::string("libgcrypt failed: ") + gcry_strerror(error));
}

bool is_authentic(gcry_error_t error) {
  if (gcry_err_code(error) == GPG_ERR_CHECKSUM) return false;
  check(error);
  return true;
}

GcryptHandle open_gcrypt(Cipher cipher, int mode) {
  start_libraries();
  gcry_cipher_hd_t handle = nullptr;
  check(gcry_cipher_open(&handle, cipher == Cipher::aes ? GCRY_CIPHER_AES256 : GCRY_CIPHER_SM4, mode, 0));
  return GcryptHandle(handle);
}

class SodiumAesGcm final : public Gcm {
 public:
  ~SodiumAesGcm() override { sodium_memzero(&state_, sizeof state_); }

  void set_key(const char* key) override {
    require(crypto_aead_aes256gcm_beforenm(&state_, bytes(key)) == 0);
  }

  void encrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) override {
    require(crypto_aead_aes256gcm_encrypt_afternm(bytes(out), nullptr, bytes(text.data()), text.size(),
                                                  bytes(associated.data()), associated.size(), nullptr,
                                                  bytes(nonce), &state_) == 0);
  }

  bool decrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) override {
    return crypto_aead_aes256gcm_decrypt_afternm(bytes(out), nullptr, nullptr, bytes(text.data()),
                                                 text.size(), bytes(associated.data()), associated.size(),
                                                 bytes(nonce), &state_) == 0;
  }

 private:
  crypto_aead_aes256gcm_state state_{};
};

class OpensslAesGcm final : public Gcm {
 public:
  OpensslAesGcm() {
    require(context_ &&
            EVP_CipherInit_ex(context_.get(), EVP_aes_256_gcm(), nullptr, nullptr, nullptr, 1) == 1);
  }

  void set_key(const char* key) override {
    require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, bytes(key), nullptr, -1) == 1);
  }

  void encrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) override {
    run(1, nonce, associated, text, out);
    require(finish() &&
            EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, tag_size, out + text.size()) == 1);
  }

  bool decrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) override {
    const std::size_t size = text.size() - tag_size;
    run(0, nonce, associated, text.substr(0, size), out);
    require(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, tag_size,
                                const_cast<char*>(text.data() + size)) == 1);
    return finish();
  }

 private:
  void run(int encrypting, const char* nonce, std::string_view associated, std::string_view text, char* out) {
    require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, bytes(nonce), encrypting) == 1);
    update(associated, nullptr);
    update(text, out);
  }

  void update(std::string_view text, char* out) {
    int written = 0;
    require(text.empty() || EVP_CipherUpdate(context_.get(), bytes(out), &written, bytes(text.data()),
                                             static_cast<int>(text.size())) == 1);
  }

  bool finish() {
    Byte unused = 0;
    int written = 0;
    return EVP_CipherFinal_ex(context_.get(), &unused, &written) == 1;
  }

  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context_{EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free};
};

class Sm4Gcm final : public Gcm {
 public:
  void set_key(const char* key) override {
    check(gcry_cipher_setkey(handle_.get(), key, key_size(Cipher::sm4)));
  }

  void encrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) override {
    start(nonce, associated);
    check(gcry_cipher_encrypt(handle_.get(), out, text.size(), text.data(), text.size()));
    check(gcry_cipher_gettag(handle_.get(), out + text.size(), tag_size));
  }

  bool decrypt(const char* nonce, std::string_view associated, std::string_view text, char* out) override {
    const std::size_t size = text.size() - tag_size;
    start(nonce, associated);
    check(gcry_cipher_decrypt(handle_.get(), out, size, text.data(), size));
    return is_authentic(gcry_cipher_checktag(handle_.get(), text.data() + size, tag_size));
  }

 private:
  void start(const char* nonce, std::string_view associated) {
    check(gcry_cipher_setiv(handle_.get(), nonce, gcm_nonce_size));
    check(gcry_cipher_authenticate(handle_.get(), associated.data(), associated.size()));
  }

  GcryptHandle handle_ = open_gcrypt(Cipher::sm4, GCRY_CIPHER_MODE_GCM);
};

}  // namespace

void start_libraries() {
  static const bool started = sodium_init() >= 0 && gcry_check_version("1.10.0") != nullptr;
  if (!started) throw std::runtime_error("libsodium, or libgcrypt 1.10 or later, could not start");
}

void CloseGcrypt::operator()(gcry_cipher_handle* handle) const { gcry_cipher_close(handle); }

BlockCipher::BlockCipher(Cipher cipher, std::string_view key)
    : handle_(open_gcrypt(cipher, GCRY_CIPHER_MODE_ECB)) {
  check(gcry_cipher_setkey(handle_.get(), key.data(), key.size()));
}

void BlockCipher::encrypt(std::string_view blocks, char* out) {
  check(gcry_cipher_encrypt(handle_.get(), out, blocks.size(), blocks.data(), blocks.size()));
}

std::unique_ptr<Gcm> make_gcm(Cipher cipher) {
  start_libraries();
  if (cipher == Cipher::sm4) return std::make_unique<Sm4Gcm>();
  if (crypto_aead_aes256gcm_is_available() == 0) return make_portable_aes_gcm();
  return std::make_unique<SodiumAesGcm>();
}

std::unique_ptr<Gcm> make_portable_aes_gcm() { return std::make_unique<OpensslAesGcm>(); }

Siv::Siv(Cipher cipher, std::string_view key) : handle_(open_gcrypt(cipher, GCRY_CIPHER_MODE_SIV)) {
  check(gcry_cipher_setkey(handle_.get(), key.data(), key.size()));
}

void Siv::encrypt(std::string_view associated, std::string_view text, char* out) {
  check(gcry_cipher_reset(handle_.get()));
  check(gcry_cipher_authenticate(handle_.get(), associated.data(), associated.size()));
  check(gcry_cipher_encrypt(handle_.get(), out + tag_size, text.size(), text.data(), text.size()));
  check(gcry_cipher_gettag(handle_.get(), out, tag_size));
}

bool Siv::decrypt(std::string_view associated, std::string_view text, char* out) {
  const std::size_t size = text.size() - tag_size;
  check(gcry_cipher_reset(handle_.get()));
  check(gcry_cipher_authenticate(handle_.get(), associated.data(), associated.size()));
  check(gcry_cipher_set_decryption_tag(handle_.get(), const_cast<char*>(text.data()), tag_size));
  return is_authentic(gcry_cipher_decrypt(handle_.get(), out, size, text.data() + tag_size, size));
}

}  // namespace trias::crypto
