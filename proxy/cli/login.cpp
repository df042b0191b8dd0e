#include "proxy/cli/login.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "proxy/cli/output.hpp"

namespace trias::proxy {

std::string secret_from(const char* variable, const std::string& prompt, Ask ask, std::string_view what) {
  if (const char* given = std::getenv(variable)) return given;
  if (isatty(STDIN_FILENO) == 0) {
    throw std::runtime_error(
        fmt::format("set {}: there is no terminal to ask for the {} on", variable, what));
  }
  std::array<char, BUFSIZ> typed{};
  if (EVP_read_pw_string(typed.data(), typed.size() - 1, prompt.c_str(), ask == Ask::twice ? 1 : 0) != 0) {
    throw std::runtime_error(ask == Ask::twice ? fmt::format("the new {} was not typed the same twice", what)
                                               : fmt::format("no {} was typed", what));
  }
  std::string secret = typed.data();
  OPENSSL_cleanse(typed.data(), typed.size());
  return secret;
}

namespace {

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
  return {endpoint_of(options), options.user,
          secret_from("TRIAS_PASSWORD", fmt::format("Password for {}: ", visible(options.user)), Ask::once)};
}

std::string new_password() { return secret_from("TRIAS_NEW_PASSWORD", "New password: ", Ask::twice); }

}  // namespace trias::proxy
