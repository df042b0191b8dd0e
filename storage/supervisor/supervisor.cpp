#include "storage/supervisor/supervisor.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

namespace trias::storage {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds first_pause = 100ms;
constexpr std::chrono::milliseconds longest_pause = 10s;
constexpr auto healthy_run = 30s;  // after which a crash counts as the first
constexpr auto time_for_checkpoint = 30s;
constexpr auto time_for_immediate_stop = 10s;

void shut_down(Process& server) {
  server.send(SIGINT);
  if (server.ends_within(time_for_checkpoint)) return;
  server.send(SIGQUIT);  // loses nothing: the next start replays the write-ahead log
  server.ends_within(time_for_immediate_stop);
}

}  // namespace

Supervisor::Supervisor(EngineFolder folder, int max_connections, Reporter report)
    : folder_(std::move(folder)),
      max_connections_(max_connections),
      report_(std::move(report)),
      sockets_(folder_.sockets(), O_RDONLY | O_DIRECTORY) {
  adopt_orphans();
  thread_ = std::thread([this] { supervise(); });
}

Supervisor::~Supervisor() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  thread_.join();
}

bool Supervisor::ready_within(std::chrono::milliseconds patience) const {
  if (first_start_result_.wait_for(patience) != std::future_status::ready) return false;
  first_start_result_.get();
  return true;
}

void Supervisor::supervise() {
  for (auto pause = first_pause;; pause = std::min(2 * pause, longest_pause)) {
    const auto started = Clock::now();
    std::string failure;
    try {
      run_once();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    process_ = 0;
    // A backend that is busy doesn't notice that its server has died, and would keep the next from starting.
    kill_children("postgres");
    if (stops_within(0ms)) return;
    if (!has_run_) return first_start_.set_exception(std::make_exception_ptr(std::runtime_error(failure)));
    if (Clock::now() - started > healthy_run) pause = first_pause;
    report_(fmt::format("restarting in {} ms, because {}", pause.count(), failure));
    if (stops_within(pause)) return;
  }
}

// Returns when asked to stop, and throws if the engine ends by itself.
void Supervisor::run_once() {
  const std::unique_ptr<Process> server = start();
  if (!server) return;
  process_ = server->id();
  bool ready = false;
  while (!stops_within(ready ? 100ms : 5ms)) {
    if (server->ends_within(0ms)) throw std::runtime_error(folder_.describe_end("the engine", *server));
    if (!ready && folder_.takes_connections(*server)) {
      ready = true;
      announce_ready();
    }
  }
  shut_down(*server);
}

// The engine of a proxy that was killed may still be writing its last checkpoint.
std::unique_ptr<Process> Supervisor::start() {
  const auto deadline = Clock::now() + time_for_checkpoint;
  do {
    const bool was_locked = folder_.has_lock_file();
    if (auto server = folder_.try_start(max_connections_)) {
      if (was_locked && !has_run_)
        report_("the engine left a stale lock, so it didn't stop cleanly: recovering");
      return server;
    }
    if (Clock::now() > deadline) {
      throw std::runtime_error(
          "postgres processes from an earlier start still use the engine's folder: end them");
    }
  } while (!stops_within(20ms));
  return nullptr;
}

void Supervisor::announce_ready() {
  if (has_run_) return report_("the engine is running again");
  has_run_ = true;
  first_start_.set_value();
}

bool Supervisor::stops_within(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return stop_requested_.wait_for(lock, patience, [this] { return stopping_; });
}

}  // namespace trias::storage
