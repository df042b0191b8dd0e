// The audit log: DIR/audit/*.log.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace trias::audit {

enum class Outcome : std::uint8_t { ok, denied, error, unknown };

// What someone set out to do. It holds no password, key or value. The text need not be valid UTF-8.
struct Intent {
  std::string_view user;
  std::string_view end_user;
  std::string_view client;  // address:port
  std::string_view application;
  std::string_view database;
  std::string_view action;     // "select", "create table", "login", "policy apply", ...
  std::string_view objects;    // names, each followed by a NUL
  std::string_view statement;  // its shape, without literals
  std::int64_t policy_version = 0;
};

struct Result {
  Outcome outcome = Outcome::unknown;
  std::string_view sqlstate;
  std::string_view reason;  // only Trias's own words: the engine's may hold values
  std::int64_t rows = -1;   // -1: no count
  std::chrono::microseconds duration{0};
};

// `now`: handed to the kernel before the call returns. `soon`: within 100 ms.
enum class Write : std::uint8_t { now, soon };

struct WriteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Safe to use from any thread.
class Log {
 public:
  explicit Log(const std::filesystem::path& folder);
  ~Log();

  // Returns the event's sequence number. Throws WriteError if it can't be written; the caller must then
  // refuse.
  std::uint64_t begin(const Intent& intent, Write when);
  // Never throws: an outcome that can't be written yet is kept until it can.
  void finish(std::uint64_t sequence, const Result& result, Write when);
  // An event that is already over, written now. Throws WriteError.
  void record(const Intent& intent, const Result& result);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::audit
