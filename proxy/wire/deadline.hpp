#pragma once

#include <utility>

#include <boost/asio/basic_waitable_timer.hpp>
#include <chrono>
#include <functional>
#include <memory>

#include "proxy/wire/channel.hpp"

namespace trias::wire {

using Timer =
    boost::asio::basic_waitable_timer<std::chrono::steady_clock,
                                      boost::asio::wait_traits<std::chrono::steady_clock>, Executor>;

// Runs `action` when the time is up, unless it has been destroyed by then. For use on one thread.
class Deadline {
 public:
  Deadline(const Executor& executor, std::chrono::milliseconds limit, std::function<void()> action)
      : timer_(executor, limit) {
    // A timer that has just fired can't be cancelled, hence the weak pointer.
    timer_.async_wait(
        [state = std::weak_ptr(passed_), action = std::move(action)](boost::system::error_code) {
          if (const auto passed = state.lock()) {
            *passed = true;
            action();
          }
        });
  }

  bool passed() const { return *passed_; }

 private:
  std::shared_ptr<bool> passed_ = std::make_shared<bool>(false);
  Timer timer_;
};

}  // namespace trias::wire
