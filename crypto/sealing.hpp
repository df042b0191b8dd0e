// Sealed values: what an encrypted column stores. docs/keys.md gives the bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "crypto/secret.hpp"

namespace trias::crypto {

// The numbers are stored.
enum class Mode : std::uint8_t { randomized = 1, deterministic = 2 };
enum class Cipher : std::uint8_t { aes = 1, sm4 = 2 };

std::string_view name_of(Mode mode);
std::string_view name_of(Cipher cipher);

// One version of one column's key.
class ColumnKey {
 public:
  static constexpr std::uint32_t largest_id = 0xFFFFFF;

  // Both throw std::invalid_argument: for an id outside 1..largest_id, or bytes that are no key.
  static ColumnKey generate(std::uint32_t id, Mode mode, Cipher cipher);
  static ColumnKey from_bytes(std::string_view bytes);
  // For a key that is derived, not stored. Throws as they do, or for material of the wrong size.
  static ColumnKey from_material(std::uint32_t id, Mode mode, Cipher cipher, std::string_view material);
  // Holds the material in the clear.
  Secret to_bytes() const;

  std::uint32_t id() const { return id_; }
  Mode mode() const { return mode_; }
  Cipher cipher() const { return cipher_; }
  std::string_view material() const { return material_.view(); }

 private:
  ColumnKey(std::uint32_t id, Mode mode, Cipher cipher, Secret material);

  std::uint32_t id_;
  Mode mode_;
  Cipher cipher_;
  Secret material_;
};

// The four bytes that start every value of this key, and no value of another.
std::string sealed_prefix(const ColumnKey& key);
// The size of a sealed empty value, which is also what sealing adds to any value: 36 or 20 bytes.
std::size_t minimum_sealed_size(const ColumnKey& key);
// The id in a value's prefix, if it has one. Proves nothing about the rest.
std::optional<std::uint32_t> sealed_key_id(std::string_view sealed);

// The message names the cause, and holds none of the value.
class OpenError : public std::runtime_error {
 public:
  enum class Cause { unknown_format, unknown_key, damaged };

  OpenError(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

class Construction;

// Keep one for many values, and use it from one thread at a time. It stays safe across fork().
// Here and in Opener, the input must not lie within `out`.
class Sealer {
 public:
  explicit Sealer(const ColumnKey& key);
  Sealer(Sealer&&) noexcept;
  Sealer& operator=(Sealer&&) noexcept;
  ~Sealer();

  std::size_t sealed_size(std::size_t plaintext_size) const { return plaintext_size + overhead_; }
  // Appends to `out`.
  void seal(std::string_view plaintext, std::string& out);
  // Returns sealed_size(). Throws std::length_error if `out` is smaller.
  std::size_t seal(std::string_view plaintext, std::span<char> out);

 private:
  std::string prefix_;
  std::size_t overhead_;
  std::unique_ptr<Construction> construction_;
};

// Opens values of any key that it holds. Keep one for many values, and use it from one thread at a time.
class Opener {
 public:
  Opener();
  explicit Opener(const ColumnKey& key);
  explicit Opener(std::span<const ColumnKey> keys);
  Opener(Opener&&) noexcept;
  Opener& operator=(Opener&&) noexcept;
  ~Opener();

  // Does nothing if it holds that id.
  void add(const ColumnKey& key);
  bool holds(std::uint32_t id) const;

  // Appends to `out`, or throws OpenError and leaves `out` as it was.
  void open(std::string_view sealed, std::string& out);
  // Returns the plaintext's size; sealed.size() bytes are always enough. Throws OpenError, leaving no
  // plaintext in `out`, or std::length_error if `out` is too small.
  std::size_t open(std::string_view sealed, std::span<char> out);

 private:
  struct Held;
  Held& key_for(std::string_view sealed);

  std::vector<Held> keys_;
};

}  // namespace trias::crypto
