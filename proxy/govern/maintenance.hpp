// Small jobs that the control role does for sessions, on one shared connection. Calls block.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "proxy/engine/control_connection.hpp"
#include "proxy/govern/roster.hpp"

namespace trias::proxy {

class Maintenance {
 public:
  explicit Maintenance(const EngineAddress& engine) : engine_(engine) {}

  ControlConnection::Rows query(const std::string& sql, const std::vector<std::string>& parameters = {});
  void disconnect();

  bool has_database(const std::string& name);
  // With the engine's own tables, so that Trias and the engine read a text alike.
  std::string convert(std::string_view text, const std::string& from, const std::string& to);

  void cancel(const Backends& backends);
  // Returns once they have gone.
  void terminate(const Backends& backends);

 private:
  const EngineAddress& engine_;
  std::mutex mutex_;
  std::optional<ControlConnection> connection_;
};

}  // namespace trias::proxy
