// A blocking connection as the control role, for use off the I/O threads.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "proxy/engine/address.hpp"

struct pg_conn;

namespace trias::proxy {

// what() is the engine's primary message. A lost or failed connection has the state 08006.
struct EngineError : std::runtime_error {
  EngineError(std::string state, const std::string& message)
      : std::runtime_error(message), sqlstate(std::move(state)) {}
  std::string sqlstate;
};

// Runs in UTF-8 with search_path = pg_catalog, and overrides at start-up every setting that a database's
// owner could use to change what its statements mean or to make them fail. Notices are dropped.
// Of several hosts it takes the one in use, or if that is down or a standby, fails over to the next primary.
class ControlConnection {
 public:
  using Rows = std::vector<std::vector<std::string>>;  // NULL reads as empty
  using BinaryRows = std::vector<std::vector<std::optional<std::string>>>;

  ControlConnection(const EngineAddress& engine, const std::string& database);

  // Any number of statements; returns the rows of the last.
  Rows run(const std::string& script);
  // One statement with text parameters.
  Rows query(const std::string& sql, const std::vector<std::string>& parameters);
  // One statement whose parameters and results are all in binary form.
  BinaryRows query_binary(const std::string& sql, const std::vector<std::string>& parameters);
  bool healthy() const;
  bool in_transaction() const;

 private:
  void find_primary(const std::string& database);

  EngineAddress engine_;
  Turn turn_ = 0;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace trias::proxy
