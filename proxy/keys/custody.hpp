// A server's key store, with the files that say what its master key is.
#pragma once

#include <filesystem>
#include <mutex>

#include "proxy/keys/key_store.hpp"
#include "proxy/keys/master_settings.hpp"

namespace trias::proxy {

// Safe to use from any thread.
class KeyCustody {
 public:
  // Makes the key store in `folder`/keys, and a key file if `master` names one. Overwrites nothing.
  static void create(const std::filesystem::path& folder, const MasterSettings& master);
  // `settings_file` lies in the server's folder. Changes no master key, and makes none.
  KeyCustody(const std::filesystem::path& settings_file, const MasterSettings& master);

  static std::filesystem::path store_file(const std::filesystem::path& folder) {
    return folder / "keys/keys.db";
  }
  KeyStore& store() { return store_; }
  // Without its secret.
  MasterSettings master() const;
  // No rotation changes the store, the key file or trias.yaml while this runs.
  void while_still(const std::function<void(const MasterSettings&)>& work) const;

  // Moves to a new master key from `next`, and updates the key file and trias.yaml to match. The caller may
  // have no account on the host, so `next` may name no new file to write, and only a module that root owns.
  // Throws crypto::MasterKeyError if `next` is refused or doesn't work; then the store is as it was.
  void rotate(const MasterSettings& next);

 private:
  void check_allowed(const MasterSettings& next) const;

  const std::filesystem::path settings_file_;
  const std::filesystem::path folder_;
  KeyStore store_;
  mutable std::mutex mutex_;
  MasterSettings master_;
};

}  // namespace trias::proxy
