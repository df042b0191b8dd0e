// The audit log: DIR/audit/*.log.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>

#include "audit/record.hpp"

namespace trias::audit {

// On a full disk, administrators' logins and calls may use space that is kept back for them.
enum class Room : std::uint8_t { common, reserve };

struct WriteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Safe to use from any thread. Whatever is added is synced within 100 ms.
class Log {
 public:
  explicit Log(const std::filesystem::path& folder);
  ~Log();

  // These two hand the event to the kernel, and return its sequence number. They throw WriteError if it can't
  // be written; the caller must then refuse.
  std::uint64_t begin(const Intent& intent, Room room = Room::common);
  std::uint64_t record(const Intent& intent, const Result& result, Room room = Room::common);

  // These two never throw or wait for the disk: what can't be written yet is kept until it can.
  void finish(std::uint64_t sequence, const Result& result);
  // For a finished event whose transaction was still open.
  void settle(std::uint64_t sequence, Fate fate);

  // Calls back, from any thread, once all that was added before is on disk, or with false if that fails.
  // Callers that wait together share one sync.
  void when_synced(std::function<void(bool)> done);

  struct Found {
    std::string json;  // as `audit search` prints it
    std::string sealed_values;
  };
  // Blocks. Sees all that was added before.
  std::optional<Found> find(std::uint64_t sequence);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::audit
