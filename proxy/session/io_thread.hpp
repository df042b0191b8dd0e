#pragma once

#include <pthread.h>

#include <utility>

#include <boost/asio/io_context.hpp>
#include <optional>

namespace trias::proxy {

// An io_context and the one thread that runs it. Other threads may post to it, but not touch its sockets.
class IoThread : public boost::asio::io_context {
 public:
  IoThread();
  ~IoThread();

  void start();
  void stop_and_join();
  // Destroys every handler and coroutine that is still waiting.
  using io_context::shutdown;

 private:
  void run_until_stopped();

  std::optional<pthread_t> thread_;
};

}  // namespace trias::proxy
