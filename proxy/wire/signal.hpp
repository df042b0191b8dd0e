// Lets coroutines of one thread wait for each other. A waiter must test its condition again when it wakes.
#pragma once

#include <utility>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <chrono>

#include "proxy/wire/channel.hpp"

namespace trias::wire {

class Signal {
 public:
  explicit Signal(const Executor& executor) : timer_(executor, Clock::time_point::max()) {}

  Task<> wait() {
    boost::system::error_code woken;
    ++waiters_;
    co_await timer_.async_wait(boost::asio::redirect_error(boost::asio::use_awaitable_t<Executor>(), woken));
  }

  void wake() {
    if (std::exchange(waiters_, 0) > 0) timer_.cancel();
  }

 private:
  using Clock = std::chrono::steady_clock;
  boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, Executor> timer_;
  int waiters_ = 0;
};

}  // namespace trias::wire
