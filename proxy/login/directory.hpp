// Asks an LDAP directory whether a password is right.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/login/sources.hpp"

namespace trias::proxy {

// Returns why the password is rejected, or nothing if it is right. It is sent only over verified TLS.
// Blocks while it tries each server in turn, and starts on none after `deadline`. Throws std::runtime_error
// if none decides.
[[nodiscard]] std::optional<std::string> directory_objection(const LoginSource& source,
                                                             const std::string& account,
                                                             std::string_view password,
                                                             std::chrono::steady_clock::time_point deadline);

}  // namespace trias::proxy
