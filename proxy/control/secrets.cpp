#include "proxy/control/secrets.hpp"

#include <fmt/format.h>

#include <fstream>
#include <stdexcept>

#include "crypto/primitives.hpp"
#include "proxy/control/private_file.hpp"
#include "proxy/wire/scram.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;

// The file is one line: this word, the format's version, the key in base64, and a checksum.
constexpr std::string_view magic = "trias-key";
constexpr int key_file_format = 1;
constexpr std::size_t key_size = 32;

// Stretching adds nothing to a password of 256 random bits, and every connection would pay for it.
constexpr int engine_iterations = 16;

std::string checksum(std::string_view key) { return crypto::to_hex(crypto::sha256(key).substr(0, 4)); }

std::string derive(std::string_view root, std::string_view kind, std::string_view name) {
  return crypto::hmac_sha256(root, fmt::format("{}:{}", kind, name));
}

[[noreturn]] void reject(const fs::path& file, std::string_view fault) {
  throw std::runtime_error(fmt::format("the key file {} {}", file.native(), fault));
}

}  // namespace

void Secrets::create(const fs::path& file) {
  const std::string key = crypto::random_bytes(key_size);
  create_private_file(
      file, fmt::format("{} {} {} {}\n", magic, key_file_format, crypto::to_base64(key), checksum(key)));
}

Secrets::Secrets(const fs::path& file) {
  std::ifstream input(file);
  if (!input) reject(file, "can't be read: " + std::generic_category().message(errno));
  if ((fs::status(file).permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none) {
    reject(file, "is open to other users; give it mode 0600");
  }
  std::string word;
  int version = 0;
  std::string encoded;
  std::string sum;
  input >> word >> version >> encoded >> sum;
  if (word == magic && version > key_file_format) reject(file, "was written by a newer Trias");
  root_ = crypto::from_base64(encoded).value_or("");
  if (word != magic || version != key_file_format || root_.size() != key_size || sum != checksum(root_)) {
    reject(file, "is damaged");
  }
}

std::string Secrets::key_for(std::string_view purpose) const { return derive(root_, "key", purpose); }

std::string Secrets::engine_password(std::string_view account) const {
  return crypto::to_hex(derive(root_, "engine password", account));
}

std::string Secrets::engine_verifier(std::string_view account) const {
  const std::string salt = derive(root_, "engine salt", account).substr(0, 16);
  return wire::Verifier::with_salt(engine_password(account), salt, engine_iterations).text();
}

}  // namespace trias::proxy
