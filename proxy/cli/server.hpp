// Puts a server together from its folder.
#pragma once

#include <memory>

#include "proxy/cli/server_folder.hpp"
#include "proxy/cli/stop_signals.hpp"
#include "proxy/control/secrets.hpp"
#include "storage/supervisor/supervisor.hpp"

namespace trias::proxy {

inline constexpr std::string_view default_database = "trias";

// The bundled engine, ready for connections.
class BundledEngine {
 public:
  BundledEngine(const ServerFolder& folder, const Limits& limits, const Secrets& secrets,
                const StopSignals& signals);
  static void create(const ServerFolder& folder, const Secrets& secrets);
  const EngineAddress& address() const { return address_; }
  int process() const { return supervisor_.process(); }

 private:
  storage::Supervisor supervisor_;
  EngineAddress address_;
};

// What the key that signs the audit log derives from.
std::string audit_seed(const Secrets& secrets);

// Serves both ports for as long as it exists. The caller holds the folder's lock.
class Server {
 public:
  Server(const ServerFolder& folder, const Settings& settings, const StopSignals& signals);
  ~Server();

  // Loads the certificate again, and takes the limit on clients. If it throws, nothing has changed.
  void reload(const Limits& limits);
  void record_reload(bool succeeded);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// `trias serve`
void serve(const ServerFolder& folder);

}  // namespace trias::proxy
