// The audit log: DIR/audit/*.log.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "audit/record.hpp"

namespace trias::crypto {
class SigningKey;
}

namespace trias::audit {

struct Checkpoint;
struct Search;
struct Snapshot;
struct Verification;

struct LogSettings {
  std::uint64_t segment_bytes = 64 << 20;
  int keep_days = 0;                    // 0: for ever
  std::uint64_t keep_bytes = 0;         // 0: however much
  std::function<std::int64_t()> clock;  // microseconds since 1970; by default the system's
};

// A log that should exist and doesn't is a fault that `verify` reports, so a new one has to be asked for.
enum class Start : std::uint8_t { create, resume };

// On a full disk, administrators' logins and calls may use space that is kept back for them.
enum class Room : std::uint8_t { common, reserve };

struct WriteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Safe to use from any thread. Whatever is added is synced within 100 ms.
class Log {
 public:
  // `seed` is 32 secret bytes, from which the signing key derives. A damaged log opens too.
  Log(const std::filesystem::path& folder, std::string_view seed, Start start, LogSettings settings = {});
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

  // The rest block too, and see all that was added before.

  // Throws WriteError where `when_synced` would say false.
  void sync();
  // Returns a warning for each segment that could not be read whole.
  std::vector<std::string> search(const Search& search);
  std::uint64_t next_sequence();
  // Whether there is room for a common event.
  bool can_write();
  Snapshot snapshot();
  // `kept` is a checkpoint that the log must still contain.
  Verification verify(const std::optional<Checkpoint>& kept);
  // Signed, and of what is on disk.
  Checkpoint checkpoint();
  const crypto::SigningKey& signing_key() const;

  // Starts a new segment, and compresses, indexes and removes the old ones as the settings say. All of this
  // also happens by itself.
  void rotate();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::audit
