#include "proxy/govern/workers.hpp"

#include <pthread.h>

#include <boost/asio/post.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/thread_pool.hpp>
#include <mutex>

#include "proxy/wire/signal.hpp"

namespace trias::proxy {
namespace {

namespace asio = boost::asio;

constexpr std::size_t stack_bytes = std::size_t{256} << 20;  // a view's definition may nest deeply

struct Job {
  std::mutex running;
  wire::Signal* waiter = nullptr;  // null once it has gone
  bool done = false;
  std::exception_ptr failure;
};

struct Waiting {
  Waiting(Job& awaited, wire::Signal& signal) : job(awaited) { job.waiter = &signal; }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() {
    const std::lock_guard lock(job.running);
    job.waiter = nullptr;
  }
  Job& job;
};

}  // namespace

Workers::Workers(std::size_t threads) {
  pthread_attr_t attributes;
  pthread_getattr_default_np(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  pool_ = std::make_unique<asio::thread_pool>(threads);
}

Workers::~Workers() = default;

wire::Task<> Workers::run(std::function<void()> work) {
  const wire::Executor home = co_await asio::this_coro::executor;
  const auto job = std::make_shared<Job>();
  wire::Signal signal(home);
  const Waiting waiting(*job, signal);
  asio::post(*pool_, [job, home, &work] {
    const std::lock_guard lock(job->running);
    if (job->waiter == nullptr) return;
    try {
      work();
    } catch (...) {
      job->failure = std::current_exception();
    }
    asio::post(home, [job] {
      job->done = true;
      if (job->waiter != nullptr) job->waiter->wake();
    });
  });
  while (!job->done) co_await signal.wait();
  // Taken out of the job, or the worker might be the one to free it, unseen by ThreadSanitizer.
  if (job->failure) std::rethrow_exception(std::exchange(job->failure, nullptr));
}

}  // namespace trias::proxy
