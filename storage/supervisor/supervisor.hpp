// Keeps the bundled engine running.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <thread>

#include "storage/supervisor/descriptor.hpp"
#include "storage/supervisor/postgres.hpp"

namespace trias::storage {

class Supervisor {
 public:
  using Reporter = std::function<void(const std::string&)>;

  // Starts the engine in the background. `report` hears of crashes and restarts, on another thread.
  Supervisor(EngineFolder folder, int max_connections, Reporter report);
  // Shuts the engine down, and waits until all its processes are gone.
  ~Supervisor();

  // Whether the first start has finished. Throws if it failed: only an engine that has run is restarted.
  bool ready_within(std::chrono::milliseconds patience) const;
  // The folder of the engine's socket, by a path that holds in this process only.
  std::string socket_folder() const { return path_through(sockets_.get()); }
  // The postmaster's id, or 0 while there is none.
  pid_t process() const { return process_; }

 private:
  void supervise();
  void run_once();
  std::unique_ptr<Process> start();
  void announce_ready();
  bool stops_within(std::chrono::milliseconds patience);

  EngineFolder folder_;
  int max_connections_;
  Reporter report_;
  Descriptor sockets_;
  std::promise<void> first_start_;
  std::shared_future<void> first_start_result_ = first_start_.get_future();
  bool has_run_ = false;
  std::atomic<pid_t> process_ = 0;

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace trias::storage
