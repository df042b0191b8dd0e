// `trias serve`: a server's life, as signals steer it.
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>
#include <yaml-cpp/yaml.h>

#include <set>

#include "proxy/admin/http.hpp"
#include "proxy/cli/logging.hpp"
#include "proxy/cli/master_secret.hpp"
#include "proxy/cli/server.hpp"
#include "proxy/observe/activity.hpp"
#include "proxy/observe/tally.hpp"

namespace trias::proxy {
namespace {

std::set<std::string> differing_sections(const Settings& before, const Settings& after) {
  const YAML::Node left = YAML::Load(before.text());
  const YAML::Node right = YAML::Load(after.text());
  std::set<std::string> names;
  for (const YAML::Node& side : {left, right}) {
    for (const auto& section : side) {
      const std::string name = section.first.Scalar();
      if (!left[name] || !right[name] || YAML::Dump(left[name]) != YAML::Dump(right[name]))
        names.insert(name);
    }
  }
  return names;
}

void reload(const ServerFolder& folder, Server& server, Settings& in_force) {
  try {
    const Settings wanted = folder.read_settings();
    Settings next = in_force;
    next.limits.connections = wanted.limits.connections;
    next.limits.drain_seconds = wanted.limits.drain_seconds;
    next.log = wanted.log;
    next.master_key = wanted.master_key;  // only read at the start, and a rotation changes it
    server.reload(next.limits);
    in_force = next;
    configure_logging(next.log);
    server.record_reload(true);
    if (const auto waiting = differing_sections(next, wanted); !waiting.empty())
      spdlog::warn("changes under {} take effect only at the next start", fmt::join(waiting, ", "));
    spdlog::info("reloaded the settings and the certificate");
  } catch (const std::exception& error) {
    server.record_reload(false);
    spdlog::error("not reloaded, so the old settings and certificate stay: {}", error.what());
  }
}

void drain(int seconds, const StopSignals& signals) {
  start_draining();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  if (const std::int64_t busy = tally().busy_sessions; busy > 0)
    spdlog::info("draining: open transactions: {}; they have {} s, or until a second signal", busy, seconds);
  while (const std::int64_t busy = tally().busy_sessions) {
    if (std::chrono::steady_clock::now() >= deadline || signals.stops_within(std::chrono::milliseconds(20)))
      return spdlog::warn("ending the transactions that are still open: {}", busy);
  }
}

}  // namespace

void serve(const ServerFolder& folder) {
  Settings settings = folder.read_settings();
  const auto lock = folder.lock();
  settings.master_key = with_secret(settings.master_key, SecretUse::existing);
  const StopSignals signals(StopSignals::Hangup::reloads);
  configure_logging(settings.log);
  check_ports_are_free(settings.sql, settings.admin);
  Server server(folder, settings, signals);
  spdlog::info("ready: SQL on {}, the admin API on {}", settings.sql.display(), settings.admin.display());
  sd_notify(0, "READY=1");
  int received = 0;
  while ((received = signals.next()) == SIGHUP) reload(folder, server, settings);
  sd_notify(0, "STOPPING=1");
  if (received == SIGTERM) drain(settings.limits.drain_seconds, signals);
  spdlog::info("stopping");
  StopSignals::set_deadline();
}

}  // namespace trias::proxy
