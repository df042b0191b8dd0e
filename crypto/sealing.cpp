#include "crypto/sealing.hpp"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <pthread.h>

#include <array>
#include <cstring>
#include <utility>

#include "crypto/ciphers.hpp"

namespace trias::crypto {

// Turns a plaintext into what follows the prefix, and back. The prefix is authenticated too.
class Construction {
 public:
  virtual ~Construction() = default;
  virtual void seal(std::string_view prefix, std::string_view plaintext, char* out) = 0;
  virtual bool open(std::string_view prefix, std::string_view body, char* out) = 0;
};

namespace {

constexpr char value_format = 1;
constexpr char key_format = 1;
constexpr std::size_t id_size = 3;
constexpr std::size_t prefix_size = 1 + id_size;
constexpr std::size_t key_header_size = 3 + id_size;
constexpr std::size_t nonce_size = 16;
constexpr std::size_t largest_plaintext = std::size_t{1} << 30U;  // as for any value in PostgreSQL

std::string id_bytes(std::uint32_t id) {
  return {static_cast<char>(id >> 16U), static_cast<char>(id >> 8U), static_cast<char>(id)};
}

std::uint32_t id_at(const char* bytes) {
  std::uint32_t id = 0;
  for (std::size_t i = 0; i < id_size; ++i) id = id << 8U | static_cast<unsigned char>(bytes[i]);
  return id;
}

std::size_t material_size(Mode mode, Cipher cipher) {
  return key_size(cipher) * (mode == Mode::deterministic ? 2 : 1);
}

// One call for random bytes costs more than sealing does, so each thread draws many nonces at once.
struct NoncePool {
  std::array<unsigned char, 128 * nonce_size> bytes;
  std::size_t left;
};
thread_local NoncePool nonce_pool;

void draw_nonce(char* out) {
  NoncePool& pool = nonce_pool;
  if (pool.left == 0) {
    // A child has only the thread that forked, and must not repeat the nonces that its parent goes on to use.
    static const bool watching_forks = pthread_atfork(nullptr, nullptr, [] { nonce_pool.left = 0; }) == 0;
    if (!watching_forks || RAND_bytes(pool.bytes.data(), static_cast<int>(pool.bytes.size())) != 1) {
      throw std::runtime_error("OpenSSL could not compute random bytes");
    }
    pool.left = pool.bytes.size();
  }
  pool.left -= nonce_size;
  std::memcpy(out, pool.bytes.data() + pool.left, nonce_size);
}

// GCM allows one key 2^32 random nonces. So each value has a key of its own, derived from the first 12 of its
// 16 random bytes; the last 12 are GCM's nonce. Two values share both only if all 16 are equal.
class Randomized final : public Construction {
 public:
  explicit Randomized(const ColumnKey& key)
      : deriver_(key.cipher(), key.material()),
        gcm_(make_gcm(key.cipher())),
        subkey_(key_size(key.cipher())) {}

  void seal(std::string_view prefix, std::string_view plaintext, char* out) override {
    draw_nonce(out);
    gcm_->encrypt(use_subkey(out), prefix, plaintext, out + nonce_size);
  }

  bool open(std::string_view prefix, std::string_view body, char* out) override {
    return gcm_->decrypt(use_subkey(body.data()), prefix, body.substr(nonce_size), out);
  }

 private:
  // Returns GCM's nonce.
  const char* use_subkey(const char* nonce) {
    constexpr std::size_t counter_size = 4;
    std::array<char, 2 * block_size> blocks{};
    for (std::size_t block = 0; block < 2; ++block) {
      char* seed = blocks.data() + block * block_size + counter_size;
      seed[-1] = static_cast<char>(block + 1);
      std::memcpy(seed, nonce, block_size - counter_size);
    }
    deriver_.encrypt({blocks.data(), subkey_.size()}, subkey_.data());
    gcm_->set_key(subkey_.data());
    return nonce + nonce_size - gcm_nonce_size;
  }

  BlockCipher deriver_;
  std::unique_ptr<Gcm> gcm_;
  Secret subkey_;
};

class Deterministic final : public Construction {
 public:
  explicit Deterministic(const ColumnKey& key) : siv_(key.cipher(), key.material()) {}

  void seal(std::string_view prefix, std::string_view plaintext, char* out) override {
    siv_.encrypt(prefix, plaintext, out);
  }
  bool open(std::string_view prefix, std::string_view body, char* out) override {
    return siv_.decrypt(prefix, body, out);
  }

 private:
  Siv siv_;
};

std::unique_ptr<Construction> construction_for(const ColumnKey& key) {
  if (key.mode() == Mode::deterministic) return std::make_unique<Deterministic>(key);
  return std::make_unique<Randomized>(key);
}

[[noreturn]] void report_damage(std::uint32_t id, const char* fault) {
  throw OpenError(OpenError::Cause::damaged,
                  "a value sealed with key " + std::to_string(id) + " is damaged: " + fault);
}

// Runs `write` on `size` more bytes of `out`, which it takes back if that throws.
template <typename Write>
void append(std::string& out, std::size_t size, const Write& write) {
  const std::size_t start = out.size();
  out.resize(start + size);
  try {
    write(std::span(out).subspan(start));
  } catch (...) {
    out.resize(start);
    throw;
  }
}

}  // namespace

std::string_view name_of(Mode mode) { return mode == Mode::randomized ? "randomized" : "deterministic"; }
std::string_view name_of(Cipher cipher) { return cipher == Cipher::aes ? "aes" : "sm4"; }

ColumnKey::ColumnKey(std::uint32_t id, Mode mode, Cipher cipher, Secret material)
    : id_(id), mode_(mode), cipher_(cipher), material_(std::move(material)) {
  if (id < 1 || id > largest_id) throw std::invalid_argument("a column key's id must be from 1 to 16777215");
  if ((mode != Mode::randomized && mode != Mode::deterministic) ||
      (cipher != Cipher::aes && cipher != Cipher::sm4) || material_.size() != material_size(mode, cipher)) {
    throw std::invalid_argument("a column key has an unknown mode or cipher, or the wrong size");
  }
}

ColumnKey ColumnKey::generate(std::uint32_t id, Mode mode, Cipher cipher) {
  return {id, mode, cipher, Secret::random(material_size(mode, cipher))};
}

ColumnKey ColumnKey::from_bytes(std::string_view bytes) {
  if (bytes.size() < key_header_size || bytes[0] != key_format) {
    throw std::invalid_argument("these bytes are not a column key of format 1");
  }
  return {id_at(&bytes[3]), static_cast<Mode>(bytes[1]), static_cast<Cipher>(bytes[2]),
          Secret(bytes.substr(key_header_size))};
}

ColumnKey ColumnKey::from_material(std::uint32_t id, Mode mode, Cipher cipher, std::string_view material) {
  return {id, mode, cipher, Secret(material)};
}

Secret ColumnKey::to_bytes() const {
  const std::string kind{key_format, static_cast<char>(mode_), static_cast<char>(cipher_)};
  return Secret::joined({kind, id_bytes(id_), material()});
}

std::string sealed_prefix(const ColumnKey& key) { return value_format + id_bytes(key.id()); }

std::size_t minimum_sealed_size(const ColumnKey& key) {
  return prefix_size + (key.mode() == Mode::randomized ? nonce_size : 0) + tag_size;
}

std::optional<std::uint32_t> sealed_key_id(std::string_view sealed) {
  if (sealed.size() < prefix_size || sealed[0] != value_format) return std::nullopt;
  return id_at(&sealed[1]);
}

Sealer::Sealer(const ColumnKey& key)
    : prefix_(sealed_prefix(key)),
      overhead_(minimum_sealed_size(key)),
      construction_(construction_for(key)) {}
Sealer::Sealer(Sealer&&) noexcept = default;
Sealer& Sealer::operator=(Sealer&&) noexcept = default;
Sealer::~Sealer() = default;

void Sealer::seal(std::string_view plaintext, std::string& out) {
  append(out, sealed_size(plaintext.size()), [&](std::span<char> room) { seal(plaintext, room); });
}

std::size_t Sealer::seal(std::string_view plaintext, std::span<char> out) {
  if (plaintext.size() > largest_plaintext) throw std::length_error("a value over 1 GiB can't be sealed");
  const std::size_t size = sealed_size(plaintext.size());
  if (out.size() < size) throw std::length_error("the buffer is too small for the sealed value");
  std::memcpy(out.data(), prefix_.data(), prefix_size);
  construction_->seal(prefix_, plaintext.empty() ? "" : plaintext, out.data() + prefix_size);
  return size;
}

struct Opener::Held {
  std::uint32_t id;
  std::size_t overhead;
  std::unique_ptr<Construction> construction;

  std::size_t open(std::string_view sealed, std::span<char> out) const {
    const std::size_t size = sealed.size() - overhead;
    if (out.size() < size) throw std::length_error("the buffer is too small for the opened value");
    char nowhere = 0;  // the libraries take no null pointer
    char* target = size == 0 ? &nowhere : out.data();
    if (construction->open(sealed.substr(0, prefix_size), sealed.substr(prefix_size), target)) return size;
    OPENSSL_cleanse(target, size);
    report_damage(id, "it fails authentication");
  }
};

Opener::Opener() = default;
Opener::Opener(const ColumnKey& key) { add(key); }
Opener::Opener(std::span<const ColumnKey> keys) {
  for (const ColumnKey& key : keys) add(key);
}
Opener::Opener(Opener&&) noexcept = default;
Opener& Opener::operator=(Opener&&) noexcept = default;
Opener::~Opener() = default;

void Opener::add(const ColumnKey& key) {
  if (!holds(key.id())) keys_.push_back({key.id(), minimum_sealed_size(key), construction_for(key)});
}

bool Opener::holds(std::uint32_t id) const {
  for (const Held& key : keys_) {
    if (key.id == id) return true;
  }
  return false;
}

Opener::Held& Opener::key_for(std::string_view sealed) {
  const std::optional<std::uint32_t> id = sealed_key_id(sealed);
  if (!id) {
    throw OpenError(OpenError::Cause::unknown_format,
                    "a value is not sealed, or is in a format that this Trias doesn't know");
  }
  for (Held& key : keys_) {
    if (key.id != *id) continue;
    if (sealed.size() < key.overhead) report_damage(key.id, "it is cut short");
    if (sealed.size() - key.overhead > largest_plaintext) report_damage(key.id, "it is too long");
    return key;
  }
  // The id stays out of the message: if the value was never sealed, those bytes are someone's data.
  throw OpenError(OpenError::Cause::unknown_key, "a value was sealed with another key than this column's");
}

void Opener::open(std::string_view sealed, std::string& out) {
  const Held& key = key_for(sealed);
  append(out, sealed.size() - key.overhead, [&](std::span<char> room) { key.open(sealed, room); });
}

std::size_t Opener::open(std::string_view sealed, std::span<char> out) {
  return key_for(sealed).open(sealed, out);
}

}  // namespace trias::crypto
