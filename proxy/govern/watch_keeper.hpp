// Reads one database's watchlist, and keeps its triggers in place. Calls block, and throw EngineError.
#pragma once

#include <chrono>
#include <optional>

#include "policy/watch/watchlist.hpp"
#include "proxy/control/secrets.hpp"
#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

class WatchKeeper {
 public:
  using Rules = std::vector<policy::WatchRule>;
  using ListPointer = std::shared_ptr<const policy::Watchlist>;

  WatchKeeper(const EngineAddress& engine, const Secrets& secrets, std::string database)
      : engine_(engine), secrets_(secrets), database_(std::move(database)) {}

  bool is_current(const policy::Watchlist& list, const Rules& rules);
  ListPointer read(const Rules& rules, const policy::Catalog* catalog, bool patient);
  // Reads it, with its triggers. Those that a lock keeps out are left for a later call.
  ListPointer install(const Rules& rules, const policy::Catalog* catalog, bool patient);
  void disconnect() { connection_.reset(); }

 private:
  using Clock = std::chrono::steady_clock;

  ControlConnection& connection();

  const EngineAddress& engine_;
  const Secrets& secrets_;
  const std::string database_;
  std::optional<ControlConnection> connection_;
  std::optional<Clock::time_point> retry_at_;
};

}  // namespace trias::proxy
