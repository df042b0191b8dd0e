// Where the master key comes from: the `master_key` section of trias.yaml.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "crypto/secret.hpp"

namespace trias::crypto {
class MasterKey;
}

namespace trias::proxy {

inline constexpr std::string_view default_key_file = "keys/master.key";

// It has the same name in trias.yaml and the admin API, and on the command line with dashes.
struct MasterOption {
  enum class Kind : std::uint8_t { optional, required, path };
  std::string name;
  Kind kind;
  std::string_view fallback;
  std::string_view help;
};

struct MasterProvider {
  std::string name;
  std::vector<MasterOption> options;
  const char* secret_variable = nullptr;  // null if it needs no secret
  std::string_view secret_name;
};

const std::vector<MasterProvider>& master_providers();

struct MasterSettings {
  using Options = std::map<std::string, std::string>;

  std::string provider = "file";
  Options options{{"key_file", std::string(default_key_file)}};
  crypto::Secret secret;  // the passphrase, token or PIN, which trias.yaml never holds

  // Fills in defaults. Throws std::invalid_argument for an unknown provider, or a missing or foreign option.
  static MasterSettings from(const std::string& provider, Options options);

  const MasterProvider& about() const;
  bool names_same_key(const MasterSettings& other) const {
    return provider == other.provider && options == other.options;
  }

  // Relative paths start at `folder`. Failures throw crypto::MasterKeyError.
  std::filesystem::path key_file(const std::filesystem::path& folder) const;
  std::unique_ptr<crypto::MasterKey> open(const std::filesystem::path& folder) const;
  // Has Vault add a version of its key. The other providers need no such step.
  void renew(const std::filesystem::path& folder) const;
  // Throws if the secret is a passphrase too short for a new master key.
  void check_new_secret() const;
};

}  // namespace trias::proxy
