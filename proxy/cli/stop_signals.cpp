#include "proxy/cli/stop_signals.hpp"

#include <unistd.h>

#include <stdexcept>

namespace trias::proxy {
namespace {

constexpr unsigned seconds_to_stop = 60;

}  // namespace

StopSignals::StopSignals(Hangup hangup) {
  sigemptyset(&stopping_);
  sigaddset(&stopping_, SIGINT);
  sigaddset(&stopping_, SIGTERM);
  struct sigaction before{};
  sigaction(SIGHUP, nullptr, &before);
  if (hangup == Hangup::stops && before.sa_handler != SIG_IGN)
    sigaddset(&stopping_, SIGHUP);  // nohup ignores it
  all_ = stopping_;
  if (hangup == Hangup::reloads) sigaddset(&all_, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &all_, nullptr);
}

bool StopSignals::stops_within(std::chrono::milliseconds patience) const {
  const timespec limit{patience.count() / 1'000, patience.count() % 1'000 * 1'000'000};
  return sigtimedwait(&stopping_, nullptr, &limit) > 0;
}

void StopSignals::throw_if_received() const {
  if (stops_within({})) throw std::runtime_error("interrupted");
}

int StopSignals::next() const {
  int received = 0;
  sigwait(&all_, &received);
  return received;
}

void StopSignals::set_deadline() { alarm(seconds_to_stop); }

void StopSignals::wait() const {
  next();
  set_deadline();
}

}  // namespace trias::proxy
