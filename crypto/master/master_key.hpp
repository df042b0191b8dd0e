// Master keys, which wrap other keys. docs/keys.md gives the bytes.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "crypto/secret.hpp"

namespace trias::crypto {

// All that this header declares throws it. The message names the cause, and holds no secret.
struct MasterKeyError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Calls may block. Use it from one thread at a time.
class MasterKey {
 public:
  virtual ~MasterKey() = default;
  // "file", "passphrase", "vault" or "pkcs11". It is stored.
  virtual std::string_view provider() const = 0;
  virtual std::string wrap(std::string_view key) = 0;
  // Throws unless this master key wrapped it.
  virtual Secret unwrap(std::string_view wrapped) = 0;
};

// Refuses a file that other users may read or write, or that is not short UTF-8 text. `what` is for messages.
Secret read_secret_file(const std::filesystem::path& file, std::string_view what);
// Drops a byte-order mark from the start, and line breaks from the end.
std::string_view without_editor_marks(std::string_view text);

// The text of a key file that holds a new key.
Secret generate_key_file();
// `file` is only for messages.
std::unique_ptr<MasterKey> key_file_master(std::string_view text, const std::filesystem::path& file);
std::unique_ptr<MasterKey> read_key_file(const std::filesystem::path& file);

std::unique_ptr<MasterKey> passphrase_master(Secret passphrase);

struct VaultKey {
  std::string address;
  std::string mount = "transit";
  std::string key = "trias";
  std::string name_space;  // optional
  std::string ca_file;     // optional

  bool operator==(const VaultKey&) const = default;
};

std::unique_ptr<MasterKey> vault_master(const VaultKey& key, const Secret& token);
// Has Vault add a version of the key, with which it wraps from then on.
void rotate_vault_key(const VaultKey& key, const Secret& token);

struct TokenKey {
  std::string module;  // the path of a shared library
  std::string token;   // its label
  std::string key = "trias";

  bool operator==(const TokenKey&) const = default;
};

// Each wrap() generates another AES key inside the token, with the label `key`, and unwrap() finds it by its
// id.
std::unique_ptr<MasterKey> pkcs11_master(TokenKey key, Secret pin);

}  // namespace trias::crypto
