#include "proxy/engine/address.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <map>
#include <memory>
#include <mutex>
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
    const bool optional =
        value == "prefer" || value == "disable" || value == "any" ||
        (keyword == "target_session_attrs" && (value == "read-write" || value == "primary"));
    if (taken.contains(keyword) || tuning.contains(keyword) || keyword.starts_with("keepalives") || optional)
      continue;
    reject(fmt::format("has the option {}, which Trias does not support", keyword));
  }
}

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  boost::algorithm::split(items, list, [](char each) { return each == ','; });
  return items;
}

int port_in(const std::string& digits) {
  if (digits.empty()) return EngineHost().port;
  int port = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), port).ptr;
  if (*end != '\0' || port < 1 || port > 65535)
    throw std::invalid_argument("has a port that is not a number from 1 to 65535");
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
  EngineAddress engine{.user = options["user"],
                       .password = options["password"],
                       .database = options["dbname"],
                       .sslmode = sslmode_in(options["sslmode"]),
                       .sslrootcert = options["sslrootcert"]};
  try {
    engine.set_hosts(options["host"], options["port"]);
  } catch (const std::invalid_argument& fault) {
    reject(fault.what());
  }
  return engine;
}

void EngineAddress::set_hosts(const std::string& names, const std::string& ports) {
  const std::vector<std::string> each_name = items_of(names);
  const std::vector<std::string> each_port = items_of(ports);
  if (each_port.size() != 1 && each_port.size() != each_name.size())
    throw std::invalid_argument(fmt::format("has {} ports for {} hosts", each_port.size(), each_name.size()));
  other_hosts.clear();
  for (std::size_t index = 0; index < each_name.size(); ++index) {
    other_hosts.push_back({each_name[index].empty() ? default_socket_folder : each_name[index],
                           port_in(each_port[index % each_port.size()])});
  }
  host = other_hosts.front().name;
  port = other_hosts.front().port;
  other_hosts.erase(other_hosts.begin());
}

std::string EngineAddress::host_list() const {
  std::string list = host;
  for (const EngineHost& other : other_hosts) list += "," + other.name;
  return list;
}

std::string EngineAddress::port_list() const {
  std::string list = std::to_string(port);
  for (const EngineHost& other : other_hosts) list += "," + std::to_string(other.port);
  return list;
}

struct EngineAddress::Rotation {
  std::atomic<Turn> turn = 0;
  std::mutex mutex;
  std::function<void(Turn)> listener;
};

std::shared_ptr<EngineAddress::Rotation> EngineAddress::new_rotation() {
  return std::make_shared<Rotation>();
}

Turn EngineAddress::turn() const { return rotation->turn; }

EngineHost EngineAddress::host_at(Turn turn) const {
  const std::size_t index = turn % (other_hosts.size() + 1);
  return index == 0 ? EngineHost{host, port} : other_hosts[index - 1];
}

void EngineAddress::fail_over(Turn from, Turn to) const {
  const std::lock_guard lock(rotation->mutex);
  if (!rotation->turn.compare_exchange_strong(from, to) || !rotation->listener) return;
  spdlog::warn("the engine that accepts writes is now {} port {}", host_at(to).name, host_at(to).port);
  rotation->listener(to);
}

void EngineAddress::on_failover(std::function<void(Turn)> listener) const {
  const std::lock_guard lock(rotation->mutex);
  rotation->listener = std::move(listener);
}

}  // namespace trias::proxy
