// What a server keeps of the recovery key: keys/recovery.json.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "crypto/stream.hpp"

namespace trias::proxy {

inline constexpr std::size_t recovery_key_digits = 64;

// What the keys of backups derive from.
crypto::Secret seed_of(std::string_view recovery_key);

struct RecoveryCheck {
  std::string digest;
  crypto::StreamKeys backup_keys;

  static void create(const std::filesystem::path& file, std::string_view recovery_key);
  // Throws if the file is missing or damaged, or of another format.
  static RecoveryCheck read(const std::filesystem::path& file);
  bool matches(std::string_view recovery_key) const;
};

}  // namespace trias::proxy
