// `trias keys`, and how any command gets at a master key's secret.
#pragma once

#include <string>

#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"
#include "proxy/keys/master_settings.hpp"

namespace trias::proxy {

// As typed on the command line.
struct MasterChoice {
  std::string provider;  // empty if none was named
  MasterSettings::Options options;

  // Relative paths start at the working folder.
  MasterSettings settings() const;
};

enum class SecretUse : std::uint8_t { first, existing, replacement };

// Adds the passphrase, token or PIN, from the environment or a prompt. Call it before signals are blocked.
MasterSettings with_secret(MasterSettings master, SecretUse use);

void keys_list(const LoginOptions& login, Format format);
void keys_rotate_master(const LoginOptions& login, const MasterChoice& choice);

}  // namespace trias::proxy
