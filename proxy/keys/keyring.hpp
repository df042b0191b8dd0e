// Seals and opens under any key of the store. Use it from one thread at a time.
#pragma once

#include <map>

#include "proxy/keys/key_store.hpp"

namespace trias::proxy {

// Throws a Refusal if the store lacks it.
crypto::ColumnKey key_numbered(const KeyStore& store, std::uint32_t id);

class Keyring {
 public:
  explicit Keyring(const KeyStore& store) : store_(store) {}

  // Both append to `out`, and throw a Refusal.
  void seal(std::uint32_t key, std::string_view plaintext, std::string& out);
  void open(std::uint32_t key, std::string_view sealed, std::string& out);

 private:
  const KeyStore& store_;
  std::map<std::uint32_t, crypto::Sealer> sealers_;
  std::map<std::uint32_t, crypto::Opener> openers_;  // one each, so that a value of another key is an error
};

}  // namespace trias::proxy
