// A running server's state, as /health, /metrics and `trias cluster status` show it. None of it is data.
#pragma once

#include <atomic>
#include <boost/json/array.hpp>
#include <chrono>
#include <functional>
#include <future>
#include <mutex>
#include <optional>

#include "proxy/admin/http.hpp"
#include "proxy/control/governor.hpp"

namespace trias::proxy {

class Pool;

struct Vitals {
  bool is_engine_up = false;
  bool is_audit_writable = false;
  std::string engine_version;
};

// Safe to use from any thread.
class Monitor {
 public:
  // `engine_process` gives 0 unless the private engine runs.
  Monitor(Governor& governor, const Pool& pool, std::function<int()> engine_process)
      : governor_(governor), pool_(pool), engine_process_(std::move(engine_process)) {}

  // Nothing if the request is for the admin API.
  std::optional<HttpResponse> answer(const HttpRequest& request);
  boost::json::array nodes();

  void note_backup(bool succeeded);
  void note_reload(bool succeeded) { is_reload_sound_ = succeeded; }

 private:
  Vitals vitals();
  Vitals probe() const;
  HttpResponse health();
  HttpResponse metrics();

  Governor& governor_;
  const Pool& pool_;
  const std::function<int()> engine_process_;
  const std::time_t started_ = std::time(nullptr);
  std::atomic<std::time_t> last_backup_ = 0;
  std::atomic<std::int64_t> failed_backups_ = 0;
  std::atomic<bool> is_reload_sound_ = true;

  std::mutex mutex_;
  std::chrono::steady_clock::time_point probed_;
  std::shared_future<Vitals> probe_;
};

}  // namespace trias::proxy
