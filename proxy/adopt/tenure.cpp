#include "proxy/adopt/tenure.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "crypto/primitives.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/adopt/steps.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

constexpr int tenure_tries = 20;

// The engine must soon drop the session of a host that has died, and never that of one that is idle.
constexpr const char* announce_sql =
    "SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES ('application_name', $1), "
    "('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '4'), "
    "('idle_session_timeout', '0')) chosen(name, wanted) USING (name)";

constexpr const char* rivals_sql =
    "SELECT pid, coalesce(host(client_addr), 'an unknown host') FROM pg_stat_activity "
    "JOIN pg_roles r ON r.oid = usesysid WHERE starts_with(application_name, 'trias server ') "
    "AND application_name <> $1 AND (rolsuper OR rolcreaterole)";

// A session in the default database would keep that from being copied.
ControlConnection connect_aside(const EngineAddress& engine) {
  try {
    return {engine, "postgres"};
  } catch (const EngineError&) {
    return {engine, engine.database};
  }
}

// 0 unless this server's keys are in the database: it may have been loaded from another's dump.
std::int64_t version_in(const EngineAddress& engine, const std::string& database, const Secrets& secrets) {
  try {
    ControlConnection connection(engine, database);
    if (!has_our_schemas(connection)) return 0;  // and so runs no one else's routine
    const ControlConnection::Rows found = connection.query(
        "SELECT policy_version FROM trias_private.state WHERE encode(trias_private.mac('run', 'lineage'), "
        "'hex') = $1",
        {crypto::to_hex(crypto::hmac_sha256(secrets.key_for("run"), "lineage"))});
    return found.empty() ? 0 : std::stoll(found[0][0]);
  } catch (const EngineError&) {
    return 0;
  }
}

}  // namespace

Tenure::Tenure(EngineAddress engine)
    : engine_(std::move(engine)), name_("trias server " + crypto::to_hex(crypto::random_bytes(8))) {
  if (const std::string rival = take(); !rival.empty()) throw std::runtime_error(rival);
  keeper_ = std::jthread([this](const std::stop_token& stop) { keep(stop); });
}

// Each announces itself before it looks, so of two that come together at least one sees the other. It tries
// for a while, since the session of a server that has just stopped may linger.
std::string Tenure::take() {
  ControlConnection session = connect_aside(engine_);
  for (int tries = 1;; ++tries) {
    session.query(announce_sql, {name_});
    const ControlConnection::Rows rivals = session.query(rivals_sql, {name_});
    if (rivals.empty()) break;
    session.run("RESET application_name");
    if (tries == tenure_tries) {
      return fmt::format(
          "another Trias server governs the upstream at {} port {}, from {} (the upstream's process {}); "
          "an engine takes one server at a time, so stop that one first",
          engine_.host_in_use().name, engine_.host_in_use().port, rivals[0][1], rivals[0][0]);
    }
    std::this_thread::sleep_for(50ms + 1ms * (static_cast<unsigned char>(crypto::random_bytes(1)[0]) / 2));
  }
  session_.emplace(std::move(session));
  return {};
}

void Tenure::keep(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stopped.wait_for(lock, stop, session_ ? 200ms : 1000ms, [&] { return stop.stop_requested(); })) {
    if (session_ && session_->healthy()) continue;
    try {
      const std::string rival = take();
      if (rival.empty()) continue;
      // Not an orderly stop, during which sessions would go on under a policy that may be outdated.
      spdlog::critical("{}", rival);
      spdlog::default_logger()->flush();
      std::_Exit(EXIT_FAILURE);
    } catch (const EngineError&) {
      session_.reset();
    }
  }
}

void check_policy_is_latest(const EngineAddress& engine, const Store& store, const Secrets& secrets) {
  const std::int64_t ours = store.current_policy().value_or(PolicyVersion()).number;
  for (const auto& row :
       ControlConnection(engine, engine.database).run("SELECT datname FROM pg_database WHERE datallowconn")) {
    const std::int64_t theirs = version_in(engine, row[0], secrets);
    if (theirs <= ours) continue;
    throw std::runtime_error(
        fmt::format("database {} is under version {} of the policy, but this folder is an older copy, at "
                    "version {}. Serve the newer "
                    "folder. If that is lost, run `UPDATE trias_private.state SET policy_version = 0` there "
                    "as the control role, "
                    "start this one, and apply the policy again before clients connect",
                    policy::display_name(row[0]), theirs, ours));
  }
}

}  // namespace trias::proxy
