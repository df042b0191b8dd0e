// Thin wrappers over library primitives. Byte strings are held in std::string.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace trias::crypto {

std::string random_bytes(std::size_t count);
std::string sha256(std::string_view data);
std::string hmac_sha256(std::string_view key, std::string_view data);
std::string pbkdf2_sha256(std::string_view password, std::string_view salt, int iterations);

// Takes the same time wherever the two differ.
bool equal_secrets(std::string_view left, std::string_view right);

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace trias::crypto
