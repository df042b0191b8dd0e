#pragma once

#include <csignal>

namespace trias::proxy {

// Holds back Ctrl-C, SIGTERM and SIGHUP until they are asked about, so that destructors get to clean up.
// Make it before any thread.
class StopSignals {
 public:
  StopSignals();
  void throw_if_received() const;
  // Once it returns, the process has a minute to stop before an alarm ends it.
  void wait() const;

 private:
  sigset_t signals_{};
};

}  // namespace trias::proxy
