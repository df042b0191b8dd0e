#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace trias::proxy {

struct EngineHost {
  std::string name;  // or an address, or the folder of a Unix socket
  int port = 5432;
};

// Counts the steps taken along the list of hosts, round and round. Connections of an earlier turn are stale.
using Turn = std::uint32_t;

// Where the engine is, and the control role as which Trias manages it. No client's statement runs as that
// role.
struct EngineAddress {
  std::string host;  // the first
  int port = 5432;
  std::string user;
  std::string password;
  std::string database;  // the default one
  std::string sslmode = "prefer";
  std::string sslrootcert;
  bool is_bundled = false;
  std::vector<EngineHost> other_hosts;

  // Copies share it. Safe to use from any thread.
  struct Rotation;
  static std::shared_ptr<Rotation> new_rotation();
  std::shared_ptr<Rotation> rotation = new_rotation();

  Turn turn() const;
  EngineHost host_at(Turn turn) const;
  EngineHost host_in_use() const { return host_at(turn()); }
  // Does nothing if the turn is no longer `from`.
  void fail_over(Turn from, Turn to) const;
  void on_failover(std::function<void(Turn)> listener) const;

  // As libpq writes them: with commas, and one port for all hosts or for each. Throws std::invalid_argument.
  void set_hosts(const std::string& names, const std::string& ports);
  std::string host_list() const;
  std::string port_list() const;

  // Takes what libpq takes. Throws std::runtime_error, without the password, for anything else.
  static EngineAddress from_url(std::string_view url);
};

}  // namespace trias::proxy
