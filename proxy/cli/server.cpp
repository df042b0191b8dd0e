#include "proxy/cli/server.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <utility>

#include <boost/asio/post.hpp>
#include <future>
#include <optional>

#include "crypto/primitives.hpp"
#include "proxy/admin/api.hpp"
#include "proxy/admin/operations.hpp"
#include "proxy/adopt/ledger.hpp"
#include "proxy/adopt/tenure.hpp"
#include "proxy/backup/recovery_key.hpp"
#include "proxy/engine/control_connection.hpp"
#include "proxy/govern/jurisdiction.hpp"
#include "proxy/govern/upstream.hpp"
#include "proxy/keys/custody.hpp"
#include "proxy/session/io_thread.hpp"
#include "proxy/session/session.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

std::string control_password(const Secrets& secrets) {
  return crypto::to_hex(secrets.key_for("control role"));
}

EngineAddress with_password(EngineAddress upstream, const ServerFolder& folder) {
  upstream.password = read_file(folder.upstream_password());
  if (upstream.password.ends_with('\n')) upstream.password.pop_back();
  return upstream;
}

// A fault in the file is no reason not to serve.
void warn_if_no_backups(const ServerFolder& folder) {
  try {
    RecoveryCheck::read(folder.recovery_check());
  } catch (const std::runtime_error& error) {
    spdlog::warn("no backup can be taken: {}", error.what());
  }
}

// An upstream's own limit may be lower, and must leave room for the administrators and for Trias's own work.
int pool_size(int wanted, const EngineAddress& engine) {
  if (engine.is_bundled) return wanted;
  constexpr int connections_for_control = 10;
  const auto open = ControlConnection(engine, engine.database)
                        .run(
                            "SELECT sum(CASE name WHEN 'max_connections' THEN 1 ELSE -1 END * setting::int) "
                            "FROM pg_settings WHERE name IN ('max_connections', 'reserved_connections', "
                            "'superuser_reserved_connections')");
  const int room = std::stoi(open.at(0).at(0)) - connections_for_control - connections_beside_pool;
  if (room >= wanted) return wanted;
  spdlog::info("the upstream's max_connections allows a pool of {}", std::max(room, 1));
  return std::max(room, 1);
}

FrontDoorSettings front_door_settings(const Settings& settings, wire::Identity& identity, const Pool& pool) {
  return {.host = settings.sql.address,
          .port = settings.sql.port,
          .identity = identity,
          .max_connections = settings.limits.connections,
          .engine_connections = pool.size(),
          .login_seconds = settings.limits.login_seconds};
}

}  // namespace

BundledEngine::BundledEngine(const ServerFolder& folder, const Limits& limits, const Secrets& secrets,
                             const StopSignals& signals)
    : supervisor_(storage::EngineFolder(folder.engine()), limits.engine_connections + connections_beside_pool,
                  [](const std::string& news) { spdlog::warn("{}", news); }),
      address_{.host = supervisor_.socket_folder(),
               .port = storage::engine_port,
               .user = std::string(storage::control_role),
               .password = control_password(secrets),
               .database = std::string(default_database),
               .sslmode = "disable",
               .is_bundled = true} {
  while (!supervisor_.ready_within(50ms)) signals.throw_if_received();
}

void BundledEngine::create(const ServerFolder& folder, const Secrets& secrets) {
  storage::EngineFolder(folder.engine()).create(control_password(secrets));
}

std::string audit_seed(const Secrets& secrets) { return secrets.key_for("audit signing"); }

// In the order in which they start. They stop in the reverse one.
struct Server::Parts {
  Parts(const ServerFolder& folder, const Settings& settings, const StopSignals& signals)
      : secrets(folder.root_key()),
        identity(folder.certificate(), folder.private_key()),
        keys(folder.settings_file(), settings.master_key),
        store(folder.store()),
        log(folder.audit(), audit_seed(secrets), audit::Start::resume, settings.audit),
        authenticator(
            store, secrets, [this] { return governor.policy_in_force(); }, folder.logins()),
        governor(ready_engine(folder, settings, signals), store, secrets, log, keys.store(), folder.logins()),
        pool(pool_size(settings.limits.engine_connections, governor.jurisdiction().engine),
             std::chrono::seconds(settings.limits.wait_seconds)),
        operations{{governor, pool, [this] { return bundled ? bundled->process() : 0; }}, folder},
        admin_port(settings.admin, identity,
                   admin_api(governor, store, authenticator, log, keys, operations)),
        sql_port(front_door_settings(settings, identity, pool), authenticator, governor.auditor(),
                 session_handlers(governor, pool)) {
    settle_adoptions(governor.jurisdiction());
  }

  EngineAddress ready_engine(const ServerFolder& folder, const Settings& settings,
                             const StopSignals& signals) {
    if (!settings.upstream) return bundled.emplace(folder, settings.limits, secrets, signals).address();
    EngineAddress upstream = with_password(*settings.upstream, folder);
    check_upstream(upstream);
    if (is_released(store)) return upstream;
    tenure.emplace(upstream);
    check_policy_is_latest(upstream, store, secrets);
    return upstream;
  }

  Secrets secrets;
  wire::Identity identity;
  KeyCustody keys;
  Store store;
  audit::Log log;
  Authenticator authenticator;
  std::optional<Tenure> tenure;
  std::optional<BundledEngine> bundled;
  Governor governor;
  Pool pool;
  Operations operations;
  HttpServer admin_port;
  FrontDoor sql_port;
};

// The governor may parse deeply nested SQL as it starts, which takes a deeper stack than the main thread's.
Server::Server(const ServerFolder& folder, const Settings& settings, const StopSignals& signals) {
  warn_if_no_backups(folder);
  std::packaged_task start([&] { return std::make_unique<Parts>(folder, settings, signals); });
  auto started = start.get_future();
  IoThread thread;
  boost::asio::post(thread, [&] { start(); });
  thread.start();
  parts_ = started.get();
}

// A conversion asks things of sessions, so it ends before they do.
Server::~Server() { parts_->governor.stop_converting(); }

void Server::reload(const Limits& limits) {
  parts_->identity.reload();
  parts_->sql_port.set_max_connections(limits.connections);
}

void Server::record_reload(bool succeeded) {
  parts_->operations.monitor.note_reload(succeeded);
  try {
    parts_->governor.auditor().record({.client = "host", .action = "reload", .statement = "SIGHUP"},
                                      {.outcome = succeeded ? audit::Outcome::ok : audit::Outcome::error},
                                      audit::Room::reserve);
  } catch (const audit::WriteError& error) {
    spdlog::error("the reload was not recorded: {}", error.what());
  }
}

}  // namespace trias::proxy
