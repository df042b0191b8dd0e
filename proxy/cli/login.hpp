// How a command finds the admin API and logs in to it.
#pragma once

#include <string>

#include "proxy/admin/client.hpp"
#include "proxy/cli/server_folder.hpp"

namespace trias::proxy {

struct LoginOptions {
  std::string folder;
  std::string url;
  std::string ca_file;
  std::string user;
};

HttpEndpoint endpoint_of(const ServerFolder& folder);

enum class Ask : std::uint8_t { once, twice };

// From the environment variable, or else from a prompt if there is a terminal.
std::string secret_from(const char* variable, const std::string& prompt, Ask ask,
                        std::string_view what = "password");

// Passwords come from TRIAS_PASSWORD and TRIAS_NEW_PASSWORD, or else from a prompt if there is a terminal.
AdminClient log_in(const LoginOptions& options);
std::string new_password();

}  // namespace trias::proxy
