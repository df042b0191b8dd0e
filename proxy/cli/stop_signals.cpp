#include "proxy/cli/stop_signals.hpp"

#include <unistd.h>

#include <stdexcept>

namespace trias::proxy {
namespace {

constexpr unsigned seconds_to_stop = 60;

}  // namespace

StopSignals::StopSignals() {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGINT);
  sigaddset(&signals_, SIGTERM);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals_, SIGHUP);  // nohup ignores it
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
}

void StopSignals::throw_if_received() const {
  const timespec no_wait{};
  if (sigtimedwait(&signals_, nullptr, &no_wait) > 0) throw std::runtime_error("interrupted");
}

void StopSignals::wait() const {
  int received = 0;
  sigwait(&signals_, &received);
  alarm(seconds_to_stop);
}

}  // namespace trias::proxy
