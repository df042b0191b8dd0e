// Keeps a second server off an upstream. Two would each enforce a policy and accounts of their own.
#pragma once

#include <optional>
#include <thread>

#include "proxy/control/secrets.hpp"
#include "proxy/control/store.hpp"
#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

// It is a named session of the control role, since any client could take a lock.
class Tenure {
 public:
  // Throws std::runtime_error if another server has the engine. Should another get in later, while this
  // one has lost its session, the process exits.
  explicit Tenure(EngineAddress engine);

 private:
  // Who stands in the way, or nothing once the tenure is ours.
  std::string take();
  void keep(const std::stop_token& stop);

  const EngineAddress engine_;
  const std::string name_;
  std::optional<ControlConnection> session_;
  std::jthread keeper_;
};

// Throws std::runtime_error if a copy of this server has since put a later policy in force, which this one
// would undo, or serve around.
void check_policy_is_latest(const EngineAddress& engine, const Store& store, const Secrets& secrets);

}  // namespace trias::proxy
