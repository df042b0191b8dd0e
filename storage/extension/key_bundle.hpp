// Slots and keys on their way to the engine, and as it keeps them on disk. docs/extension.md gives the bytes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "crypto/sealing.hpp"

namespace trias::extension {

// X25519. The engine makes one at each start, and holds it only in memory.
struct TransportKeys {
  std::array<char, 32> public_key;
  std::array<char, 32> secret_key;

  static TransportKeys generate();
};

struct Slot {
  std::int32_t typmod;
  std::uint32_t key;
};

struct KeyBundle {
  std::map<std::int32_t, Slot> slots;
  std::map<std::uint32_t, crypto::ColumnKey> keys;

  // Throws std::invalid_argument if that is no public key.
  std::string boxed_for(std::string_view public_key) const;
  // Replaces slots and keys that have the same id. Returns false if the box was made for other transport
  // keys or is damaged, and throws std::invalid_argument if what it holds is no bundle.
  bool add_boxed(std::string_view box, const TransportKeys& transport);
};

}  // namespace trias::extension
