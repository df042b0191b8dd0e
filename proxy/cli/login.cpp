#include "proxy/cli/login.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "proxy/cli/output.hpp"

namespace trias::proxy {
namespace {

enum class Ask : std::uint8_t { once, twice };

std::string password_from(const char* variable, const std::string& prompt, Ask ask) {
  if (const char* given = std::getenv(variable)) return given;
  if (isatty(STDIN_FILENO) == 0) {
    throw std::runtime_error(
        fmt::format("set {}: there is no terminal to ask for the password on", variable));
  }
  std::array<char, BUFSIZ> typed{};
  if (EVP_read_pw_string(typed.data(), typed.size() - 1, prompt.c_str(), ask == Ask::twice ? 1 : 0) != 0) {
    throw std::runtime_error(ask == Ask::twice ? "the new password was not typed the same twice"
                                               : "no password was typed");
  }
  return typed.data();
}

HttpEndpoint endpoint_of(const LoginOptions& options) {
  if (!options.folder.empty()) return proxy::endpoint_of(ServerFolder{options.folder});
  if (options.url.empty()) throw std::runtime_error("name the server with --dir DIR or --server URL");
  HttpEndpoint server = HttpEndpoint::from_url(options.url);
  server.trusted = options.ca_file;
  return server;
}

}  // namespace

HttpEndpoint endpoint_of(const ServerFolder& folder) {
  const Listener admin = folder.read_settings().admin;
  return {.host = admin.address,
          .port = std::to_string(admin.port),
          .trusted = folder.certificate(),
          .pinned = true};
}

AdminClient log_in(const LoginOptions& options) {
  return {
      endpoint_of(options), options.user,
      password_from("TRIAS_PASSWORD", fmt::format("Password for {}: ", visible(options.user)), Ask::once)};
}

std::string new_password() { return password_from("TRIAS_NEW_PASSWORD", "New password: ", Ask::twice); }

}  // namespace trias::proxy
