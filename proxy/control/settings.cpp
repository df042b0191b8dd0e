#include "proxy/control/settings.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <vector>

namespace trias::proxy {
namespace {

constexpr int format_version = 1;  // covers the folder's layout too
constexpr int highest_port = 65'535;

[[noreturn]] void fail(const YAML::Node& node, const std::string& message) {
  throw YAML::Exception(node.Mark(), message);
}

void check_keys(const YAML::Node& section, const std::vector<std::string>& known) {
  if (!section.IsMap())
    fail(section, fmt::format("expected a mapping with the keys {}", fmt::join(known, ", ")));
  std::set<std::string> seen;
  for (const auto& entry : section) {
    const std::string key = entry.first.Scalar();
    if (std::find(known.begin(), known.end(), key) == known.end()) {
      fail(entry.first, fmt::format("unknown key \"{}\"; the keys here are {}", key, fmt::join(known, ", ")));
    }
    if (!seen.insert(key).second) fail(entry.first, fmt::format("the key \"{}\" is repeated", key));
    if (entry.second.IsNull()) fail(entry.first, fmt::format("the key \"{}\" has no value", key));
  }
}

void read_number(const YAML::Node& section, const char* key, int highest, int& number) {
  const YAML::Node node = section[key];
  if (node && (!YAML::convert<int>::decode(node, number) || number < 1 || number > highest)) {
    fail(node, fmt::format("{} must be a whole number from 1 to {}", key, highest));
  }
}

void read_text(const YAML::Node& section, const char* key, std::string& text) {
  const YAML::Node node = section[key];
  if (node && !YAML::convert<std::string>::decode(node, text))
    fail(node, fmt::format("{} must be text", key));
}

void read_listener(const YAML::Node& section, Listener& listener) {
  if (!section) return;
  check_keys(section, {"listen", "port"});
  read_text(section, "listen", listener.address);
  read_number(section, "port", highest_port, listener.port);
  const char* address = listener.address.c_str();
  if (in6_addr bytes{};
      inet_pton(AF_INET, address, &bytes) != 1 && inet_pton(AF_INET6, address, &bytes) != 1) {
    fail(section["listen"],
         "listen must be an IP address, such as 127.0.0.1, or 0.0.0.0 for every interface");
  }
}

void read_limits(const YAML::Node& section, Limits& limits) {
  if (!section) return;
  check_keys(section, {"connections", "login_seconds", "engine_connections"});
  read_number(section, "connections", 1'000'000, limits.connections);
  read_number(section, "login_seconds", 3'600, limits.login_seconds);
  read_number(section, "engine_connections", 100'000, limits.engine_connections);
}

EngineAddress read_upstream(const YAML::Node& section) {
  check_keys(section, {"host", "port", "user", "database", "sslmode", "sslrootcert"});
  for (const char* key : {"host", "user", "database"}) {
    if (!section[key]) fail(section, fmt::format("upstream lacks the key \"{}\"", key));
  }
  EngineAddress upstream;
  read_text(section, "host", upstream.host);
  read_number(section, "port", highest_port, upstream.port);
  read_text(section, "user", upstream.user);
  read_text(section, "database", upstream.database);
  read_text(section, "sslmode", upstream.sslmode);
  read_text(section, "sslrootcert", upstream.sslrootcert);
  return upstream;
}

Settings read_settings(const YAML::Node& root) {
  // The version comes first: another version's keys would only confuse.
  if (!root.IsMap() || !root["version"]) fail(root, fmt::format("expected \"version: {}\"", format_version));
  if (root["version"].as<int>(0) != format_version) {
    fail(root["version"], fmt::format("this Trias reads only version {}", format_version));
  }
  check_keys(root, {"version", "sql", "admin", "limits", "upstream"});
  Settings settings;
  read_listener(root["sql"], settings.sql);
  read_listener(root["admin"], settings.admin);
  read_limits(root["limits"], settings.limits);
  if (root["upstream"]) settings.upstream = read_upstream(root["upstream"]);
  return settings;
}

void write_listener(YAML::Node section, const Listener& listener) {
  section["listen"] = listener.address;
  section["port"] = listener.port;
}

void write_upstream(YAML::Node section, const EngineAddress& upstream) {
  section["host"] = upstream.host;
  section["port"] = upstream.port;
  section["user"] = upstream.user;
  section["database"] = upstream.database;
  section["sslmode"] = upstream.sslmode;
  if (!upstream.sslrootcert.empty()) section["sslrootcert"] = upstream.sslrootcert;
}

}  // namespace

std::string Listener::display() const {
  return address.find(':') == std::string::npos ? fmt::format("{}:{}", address, port)
                                                : fmt::format("[{}]:{}", address, port);
}

Settings Settings::parse(const std::string& text, std::string_view file) {
  try {
    return read_settings(YAML::Load(text));
  } catch (const YAML::Exception& error) {
    throw std::runtime_error(fmt::format("{}:{}:{}: {}", file, std::max(error.mark.line, 0) + 1,
                                         std::max(error.mark.column, 0) + 1, error.msg));
  }
}

std::string Settings::text() const {
  YAML::Node root;
  root["version"] = format_version;
  write_listener(root["sql"], sql);
  write_listener(root["admin"], admin);
  root["limits"]["connections"] = limits.connections;
  root["limits"]["login_seconds"] = limits.login_seconds;
  if (upstream) {
    write_upstream(root["upstream"], *upstream);
  } else {
    root["limits"]["engine_connections"] = limits.engine_connections;
  }
  return "# Read when `trias serve` starts.\n" + YAML::Dump(root) + "\n";
}

}  // namespace trias::proxy
