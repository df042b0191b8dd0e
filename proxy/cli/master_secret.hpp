// How a command gets at a master key's passphrase, token or PIN, and at the recovery key.
#pragma once

#include <cstdint>

#include "proxy/keys/master_settings.hpp"

namespace trias::proxy {

enum class SecretUse : std::uint8_t { first, existing, replacement };

// Adds the secret: from its variable, the file that the same variable with _FILE names, or a prompt.
// Call it before signals are blocked.
MasterSettings with_secret(MasterSettings master, SecretUse use);

// From TRIAS_RECOVERY_KEY, in the same three ways, and spelt as `init` printed it.
crypto::Secret recovery_key();

}  // namespace trias::proxy
