#include "proxy/govern/converter.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>

#include "policy/refusal.hpp"
#include "proxy/govern/conversion_job.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

constexpr int failures_to_report = 3;  // one may be only a race with DDL

struct Interrupted : std::exception {};

}  // namespace

void Converter::wake() {
  const std::lock_guard lock(mutex_);
  if (is_stopping_) return;
  ++calls_;
  failures_ = 0;
  status_ = {.is_running = true};
  if (!thread_) {
    // Its stack is deep enough to parse any view.
    thread_ = std::make_unique<IoThread>();
    boost::asio::post(*thread_, [this] { work(); });
    thread_->start();
  }
  changed_.notify_all();
}

void Converter::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  const std::int32_t process = process_;
  changed_.notify_all();
  lock.unlock();
  try {
    if (process != 0) jurisdiction_.maintenance.terminate({process});
  } catch (const EngineError&) {  // then the job has lost its connection too
  }
  thread_.reset();
}

bool Converter::is_running() {
  const std::lock_guard lock(mutex_);
  return process_ != 0;
}

ConversionStatus Converter::status() {
  const std::lock_guard lock(mutex_);
  return status_;
}

ConversionStatus Converter::await_status() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, 1s, [&] { return !status_.is_running; });
  return status_;
}

void Converter::work() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    const std::uint64_t call = calls_;
    lock.unlock();
    bool is_done = true;
    // One that fails must not keep the others in the clear.
    for (const std::string& database : jurisdiction_.store.sealed_databases())
      is_done = attempt(call, database) && is_done;
    lock.lock();
    if (is_done && call == calls_) status_ = {};
    if (const std::string failure = std::exchange(failure_, {});
        !failure.empty() && call == calls_ && !is_stopping_ && ++failures_ >= failures_to_report) {
      status_.failure = failure;
      spdlog::warn("columns can't be converted: {}", failure);
    }
    changed_.notify_all();
    const auto is_called = [&] { return is_stopping_ || call != calls_; };
    if (is_done) changed_.wait(lock, is_called);
    if (!is_done) changed_.wait_for(lock, failures_ < failures_to_report ? 300ms : 10s, is_called);
  }
}

bool Converter::attempt(std::uint64_t call, const std::string& database) {
  ConversionStatus last{.is_running = true};
  const auto report = [&](const ConversionStatus& status) {
    const std::lock_guard lock(mutex_);
    if (is_stopping_ || call != calls_) throw Interrupted();
    status_ = last = status;
  };
  const auto fail = [&](const std::string& sqlstate, const std::string& message) {
    const std::lock_guard lock(mutex_);
    status_.is_blocked = sqlstate == "55P03" || sqlstate == "40P01";
    // These classes quote values, as can whatever a table's own code raises.
    const bool may_show_value =
        sqlstate.starts_with("22") || sqlstate.starts_with("23") || sqlstate.starts_with("P0");
    if (!status_.is_blocked)
      failure_ = fmt::format("{} in database {}: {}", last.columns.empty() ? "columns" : last.columns,
                             database, may_show_value ? "SQLSTATE " + sqlstate : message);
  };
  bool is_done = false;
  try {
    const std::shared_ptr<const Law> law = jurisdiction_.law();
    if (jurisdiction_.maintenance.has_database(database)) {
      ConversionJob job(jurisdiction_, database, report);
      note_process(job.process());
      job.run();
    }
    note_process(0);
    jurisdiction_.release_if_plain(database, *law);
    is_done = true;
  } catch (const Interrupted&) {
  } catch (const EngineError& error) {
    fail(error.sqlstate, error.what());
  } catch (const policy::Refusal& refusal) {
    fail(refusal.sqlstate, refusal.what());
  } catch (const std::exception& error) {
    fail("XX000", error.what());
  }
  note_process(0);
  return is_done;
}

void Converter::note_process(std::int32_t process) {
  const std::lock_guard lock(mutex_);
  process_ = process;
}

}  // namespace trias::proxy
