#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>

namespace trias::proxy {

// Holds back Ctrl-C, SIGTERM and SIGHUP until they are asked about, so that destructors get to clean up.
// Make it before any thread.
class StopSignals {
 public:
  enum class Hangup : std::uint8_t { stops, reloads };

  explicit StopSignals(Hangup hangup = Hangup::stops);
  bool stops_within(std::chrono::milliseconds patience) const;
  void throw_if_received() const;
  // Waits for a signal, even one that asks for a reload, and returns its number.
  int next() const;
  // Gives the process a minute to stop before an alarm ends it.
  static void set_deadline();
  // Both in turn.
  void wait() const;

 private:
  sigset_t stopping_{};
  sigset_t all_{};
};

}  // namespace trias::proxy
