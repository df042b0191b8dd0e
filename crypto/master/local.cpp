// Master keys that this process holds itself: from a file, or from a passphrase.
#include <fmt/format.h>
#include <sodium.h>

#include "crypto/ciphers.hpp"
#include "crypto/master/master_key.hpp"
#include "crypto/primitives.hpp"

namespace trias::crypto {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t master_key_size = key_size(Cipher::aes);
constexpr std::string_view file_magic = "trias-master-key";

// Format 1 of a wrapped key fixes these: RFC 9106's second recommendation, with libsodium's single lane.
constexpr char passphrase_format = 1;
constexpr std::size_t argon_passes = 3;
constexpr std::size_t argon_memory = 64 << 20;
constexpr std::size_t salt_size = crypto_pwhash_SALTBYTES;

unsigned char* bytes(Secret& secret) { return reinterpret_cast<unsigned char*>(secret.data()); }

// A wrapped key is a sealed value: randomized, AES, key id 1.
ColumnKey as_sealing_key(const Secret& material) {
  return ColumnKey::from_bytes(Secret::joined({{"\1\1\1\0\0\1", 6}, material.view()}).view());
}

std::string seal_with(const Secret& material, std::string_view key) {
  std::string wrapped;
  Sealer(as_sealing_key(material)).seal(key, wrapped);
  return wrapped;
}

Secret open_with(const Secret& material, std::string_view wrapped, const std::string& if_wrong) {
  Secret room(wrapped.size());
  try {
    const std::size_t size = Opener(as_sealing_key(material)).open(wrapped, {room.data(), room.size()});
    return Secret(room.view().substr(0, size));
  } catch (const OpenError&) {
    throw MasterKeyError(if_wrong);
  }
}

class FileMaster final : public MasterKey {
 public:
  FileMaster(Secret material, fs::path file) : material_(std::move(material)), file_(std::move(file)) {}

  std::string_view provider() const override { return "file"; }
  std::string wrap(std::string_view key) override { return seal_with(material_, key); }
  Secret unwrap(std::string_view wrapped) override {
    return open_with(material_, wrapped, fmt::format("{} holds the wrong master key", file_.native()));
  }

 private:
  Secret material_;
  fs::path file_;
};

class PassphraseMaster final : public MasterKey {
 public:
  explicit PassphraseMaster(Secret passphrase) : passphrase_(std::move(passphrase)) {}

  std::string_view provider() const override { return "passphrase"; }

  std::string wrap(std::string_view key) override {
    const std::string salt = random_bytes(salt_size);
    return passphrase_format + salt + seal_with(stretch(salt), key);
  }

  Secret unwrap(std::string_view wrapped) override {
    if (wrapped.size() <= salt_size || wrapped[0] != passphrase_format) {
      throw MasterKeyError("the wrapped key is damaged, or was written by a newer Trias");
    }
    return open_with(stretch(wrapped.substr(1, salt_size)), wrapped.substr(1 + salt_size),
                     "the master passphrase is wrong");
  }

 private:
  Secret stretch(std::string_view salt) {
    start_libraries();
    Secret material(master_key_size);
    if (crypto_pwhash(bytes(material), material.size(), passphrase_.data(), passphrase_.size(),
                      reinterpret_cast<const unsigned char*>(salt.data()), argon_passes, argon_memory,
                      crypto_pwhash_ALG_ARGON2ID13) != 0) {
      throw MasterKeyError("Argon2id could not get 64 MiB of memory for the master passphrase");
    }
    return material;
  }

  Secret passphrase_;
};

[[noreturn]] void reject(const fs::path& file, std::string_view fault) {
  throw MasterKeyError(fmt::format("the master key file {} {}", file.native(), fault));
}

// Tells a mistyped key from another server's.
std::string checksum(const Secret& material) { return to_hex(sha256(material.view()).substr(0, 4)); }

std::string_view take_word(std::string_view& text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(spaces));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

Secret generate_key_file() {
  Secret material = Secret::random(master_key_size);
  std::string hex = to_hex(material.view());
  return Secret::joined({file_magic, " 1 ", Secret::take(hex).view(), " ", checksum(material), "\n"});
}

std::unique_ptr<MasterKey> key_file_master(std::string_view text, const fs::path& file) {
  text = without_editor_marks(text);
  if (take_word(text) != file_magic) reject(file, fmt::format("does not start with {}", file_magic));
  if (take_word(text) != "1") reject(file, "is damaged, or was written by a newer Trias");
  const std::string_view hex = take_word(text);
  Secret material(master_key_size);
  if (hex.size() != 2 * material.size() ||
      sodium_hex2bin(bytes(material), material.size(), hex.data(), hex.size(), nullptr, nullptr, nullptr) !=
          0 ||
      take_word(text) != checksum(material) || !take_word(text).empty()) {
    reject(file, "is damaged");
  }
  return std::make_unique<FileMaster>(std::move(material), file);
}

std::unique_ptr<MasterKey> read_key_file(const fs::path& file) {
  return key_file_master(read_secret_file(file, "master key").view(), file);
}

std::unique_ptr<MasterKey> passphrase_master(Secret passphrase) {
  if (passphrase.size() == 0) throw MasterKeyError("the master passphrase is empty");
  return std::make_unique<PassphraseMaster>(std::move(passphrase));
}

}  // namespace trias::crypto
