#include "proxy/observe/monitor.hpp"

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>

#include "proxy/govern/jurisdiction.hpp"
#include "proxy/observe/activity.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

constexpr auto probe_interval = 1s;  // anyone may ask, and must not be able to load the engine
constexpr auto time_for_probe = 5s;

}  // namespace

std::optional<HttpResponse> Monitor::answer(const HttpRequest& request) {
  if (request.method != "GET") return std::nullopt;
  const std::string path = request.path.substr(0, request.path.find('?'));
  if (path == "/health") return health();
  if (path == "/metrics") return metrics();
  return std::nullopt;
}

Vitals Monitor::vitals() {
  std::unique_lock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (!probe_.valid() ||
      (now >= probed_ + probe_interval && probe_.wait_for(0s) == std::future_status::ready)) {
    probe_ = std::async(std::launch::async, [this] { return probe(); });
    probed_ = now;
  }
  const std::shared_future<Vitals> latest = probe_;
  const auto deadline = probed_ + time_for_probe;
  lock.unlock();
  if (latest.wait_until(deadline) == std::future_status::ready) return latest.get();
  return {.is_audit_writable = governor_.auditor().log.can_write()};
}

// On a new connection, as a client would need one. A kept one would stand in the way of DROP DATABASE.
Vitals Monitor::probe() const {
  Vitals found{.is_audit_writable = governor_.auditor().log.can_write()};
  const EngineAddress& engine = governor_.jurisdiction().engine;
  try {
    found.engine_version = ControlConnection(engine, engine.database)
                               .run("SELECT split_part(current_setting('server_version'), ' ', 1)")
                               .at(0)
                               .at(0);
    found.is_engine_up = true;
  } catch (const EngineError&) {
    // The message may name hosts and roles, so it is not for whoever asks.
  }
  return found;
}

HttpResponse Monitor::health() {
  const Vitals now = vitals();
  const std::string_view status = is_draining()                               ? "draining"
                                  : now.is_engine_up && now.is_audit_writable ? "ok"
                                                                              : "failing";
  return {status == "ok" ? Status::ok : Status::unavailable,
          boost::json::serialize(boost::json::object{{"status", status},
                                                     {"engine", now.is_engine_up ? "up" : "down"},
                                                     {"audit", now.is_audit_writable ? "up" : "down"}})};
}

boost::json::array Monitor::nodes() {
  const Vitals now = vitals();
  const EngineAddress& engine = governor_.jurisdiction().engine;
  const EngineHost host = engine.host_in_use();
  boost::json::object node{
      {"name", "coordinator"},
      {"role", "coordinator"},
      {"pid", nullptr},
      {"leader", now.is_engine_up},
      {"state", now.is_engine_up ? "up" : "down"},
      {"address", engine.is_bundled ? "private" : Listener{host.name, host.port}.display()},
      {"version", now.engine_version}};
  if (const int process = engine_process_(); process != 0) node["pid"] = process;
  boost::json::array all;
  all.push_back(std::move(node));
  return all;
}

void Monitor::note_backup(bool succeeded) {
  if (succeeded) last_backup_ = std::time(nullptr);
  if (!succeeded) ++failed_backups_;
}

}  // namespace trias::proxy
