#include "proxy/session/io_thread.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/system/system_error.hpp>
#include <system_error>

namespace trias::proxy {
namespace {

// Address space only: a page is backed once deeply nested SQL reaches it.
constexpr std::size_t stack_bytes = 256 << 20;

}  // namespace

IoThread::IoThread() : io_context(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO) {}

IoThread::~IoThread() { stop_and_join(); }

// std::thread can't be given a stack size.
void IoThread::start() {
  const auto entry = [](void* self) -> void* {
    static_cast<IoThread*>(self)->run_until_stopped();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, entry, this);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  thread_ = thread;
}

void IoThread::stop_and_join() {
  stop();
  if (thread_) pthread_join(*std::exchange(thread_, std::nullopt), nullptr);
}

void IoThread::run_until_stopped() {
  const auto keep_running = boost::asio::make_work_guard(get_executor());
  while (!stopped()) {
    try {
      run();
    } catch (const boost::system::system_error& error) {
      spdlog::debug("a connection was lost: {}", error.what());
    } catch (const std::exception& error) {
      spdlog::error("a connection ended with an error: {}", error.what());
    } catch (...) {
      spdlog::error("a connection ended with an unknown error");
    }
  }
}

}  // namespace trias::proxy
