#include "proxy/engine/address.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <charconv>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>

namespace trias::proxy {
namespace {

using Options = std::map<std::string, std::string>;

constexpr const char* default_socket_folder = "/var/run/postgresql";  // as in Debian's libpq

[[noreturn]] void reject(std::string_view fault) {
  throw std::runtime_error(fmt::format("the engine's URL {}", fault));
}

// Takes over libpq's array, and keeps the options that have a value.
Options options_in(PQconninfoOption* array) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> owner(array, PQconninfoFree);
  Options options;
  for (const PQconninfoOption* option = array; option != nullptr && option->keyword != nullptr; ++option) {
    if (option->val != nullptr && *option->val != '\0') options[option->keyword] = option->val;
  }
  return options;
}

// An option that asks for protection must not be dropped in silence. Those that only tune a connection may
// be.
void check_supported(const Options& options) {
  const std::set<std::string_view> taken{"host",   "port",    "user",       "password",
                                         "dbname", "sslmode", "sslrootcert"};
  const std::set<std::string_view> tuning{"application_name", "fallback_application_name", "client_encoding",
                                          "connect_timeout", "tcp_user_timeout"};
  for (const auto& [keyword, value] : options) {
    const bool optional = value == "prefer" || value == "disable" || value == "any";
    if (taken.contains(keyword) || tuning.contains(keyword) || keyword.starts_with("keepalives") || optional)
      continue;
    reject(fmt::format("has the option {}, which Trias does not support", keyword));
  }
}

int port_in(const std::string& digits) {
  int port = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), port).ptr;
  if (*end != '\0' || port < 1 || port > 65535) reject("has a port that is not a number from 1 to 65535");
  return port;
}

std::string sslmode_in(const std::string& mode) {
  const std::set<std::string_view> modes{"disable", "prefer", "require", "verify-ca", "verify-full"};
  if (mode == "allow") return "prefer";
  if (!modes.contains(mode))
    reject("has an sslmode other than disable, allow, prefer, require, verify-ca or verify-full");
  return mode;
}

}  // namespace

EngineAddress EngineAddress::from_url(std::string_view url) {
  // libpq's own message would quote the URL, password and all.
  Options options = options_in(PQconninfoParse(std::string(url).c_str(), nullptr));
  if (options.empty()) reject("is not valid; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE");
  check_supported(options);
  options.merge(options_in(PQconndefaults()));  // PGHOST, PGPASSWORD and the like
  options.try_emplace("host", default_socket_folder);
  options.try_emplace("dbname", options["user"]);
  if (options["host"].find(',') != std::string::npos) reject("names several hosts; Trias takes one");
  return {.host = options["host"],
          .port = port_in(options["port"]),
          .user = options["user"],
          .password = options["password"],
          .database = options["dbname"],
          .sslmode = sslmode_in(options["sslmode"]),
          .sslrootcert = options["sslrootcert"]};
}

}  // namespace trias::proxy
