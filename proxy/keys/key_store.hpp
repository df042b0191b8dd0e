// Keeps every column key, wrapped, in one SQLite file. docs/keys.md gives the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crypto/sealing.hpp"

namespace trias::crypto {
class MasterKey;
}

namespace trias::proxy {

struct KeyVersion {
  std::string name;
  int version = 0;       // from 1
  std::uint32_t id = 0;  // a later key has a larger one
  crypto::Mode mode{};
  crypto::Cipher cipher{};
  std::int64_t created = 0;  // Unix time
};

// Safe to use from any thread. A key is on disk before anyone sees it, and is never deleted. Only the calls
// that add a key or rotate wait for the disk. Failures throw std::runtime_error.
class KeyStore {
 public:
  // Throws if the file exists.
  static void create(const std::filesystem::path& file, crypto::MasterKey& master);
  // Throws if the file is missing or damaged, or the master key is not its own. `master` is not kept.
  KeyStore(const std::filesystem::path& file, crypto::MasterKey& master);
  ~KeyStore();

  // The newest version. Adds one if the name is new, or the newest has another mode or cipher.
  crypto::ColumnKey current(std::string_view name, crypto::Mode mode, crypto::Cipher cipher);
  // With the mode and cipher of the newest. Throws if there is no such name.
  crypto::ColumnKey add_version(std::string_view name);
  std::optional<crypto::ColumnKey> find(std::uint32_t id) const;
  // Oldest first. Adds nothing, so it is empty for a new name.
  std::vector<crypto::ColumnKey> versions(std::string_view name) const;
  // By name, then version.
  std::vector<KeyVersion> list() const;

  // Re-wraps every key. `put_in_force` makes the next start use `next`; until it has returned, both master
  // keys open the file. If it throws or the process dies, the one that the next start brings is kept.
  void rotate_master(crypto::MasterKey& next, const std::function<void()>& put_in_force = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::proxy
