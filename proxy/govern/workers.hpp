// Threads for blocking work, so that the threads that serve SQL never wait.
#pragma once

#include <functional>
#include <memory>

#include "proxy/wire/channel.hpp"

namespace boost::asio {
class thread_pool;
}

namespace trias::proxy {

class Workers {
 public:
  explicit Workers(std::size_t threads = 16);
  ~Workers();

  // What `work` throws passes on. It may refer to the caller's variables: a coroutine that is destroyed while
  // it waits here first lets the work finish.
  wire::Task<> run(std::function<void()> work);

 private:
  std::unique_ptr<boost::asio::thread_pool> pool_;
};

}  // namespace trias::proxy
