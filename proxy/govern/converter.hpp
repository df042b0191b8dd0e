// Encrypts, decrypts and re-seals columns in the background, until each is stored as the policy says. All
// that it knows is in the policy, the key store and the engine, so after a crash it simply starts again.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "proxy/govern/conversion_status.hpp"
#include "proxy/session/io_thread.hpp"

namespace trias::proxy {

class Jurisdiction;

class Converter {
 public:
  explicit Converter(Jurisdiction& jurisdiction) : jurisdiction_(jurisdiction) {}
  ~Converter() { stop(); }

  // After the policy or a key has changed, and at the start.
  void wake();
  void stop();
  bool is_running();
  ConversionStatus status();
  // Returns as soon as it has finished, or else after a second.
  ConversionStatus await_status();

 private:
  void work();
  bool attempt(std::uint64_t call, const std::string& database);
  void note_process(std::int32_t process);

  Jurisdiction& jurisdiction_;
  std::mutex mutex_;
  std::condition_variable changed_;
  ConversionStatus status_;
  std::uint64_t calls_ = 0;
  std::string failure_;       // of this round
  int failures_ = 0;          // in a row
  std::int32_t process_ = 0;  // the engine's, while there is a job
  bool is_stopping_ = false;
  std::unique_ptr<IoThread> thread_;
};

}  // namespace trias::proxy
