// Checks a whole log, with nothing but its segments and the public key.
#pragma once

#include "audit/verify/segment_check.hpp"

namespace trias::audit {

struct Verification {
  std::uint64_t records = 0;  // that are sound
  std::uint64_t first_sequence = 0;
  std::uint64_t last_sequence = 0;
  std::vector<Fault> faults;  // the earliest first
  std::vector<std::string> notes;
};

// What tells where the log ends.
enum class Ending : std::uint8_t {
  head,  // the server's own folder, which must have its head beside it
  copy,  // the head if it was copied too, or else a closing checkpoint, or else the one that was kept
};

// `kept` is a checkpoint from off the host, which the log must still contain.
Verification verify_folder(const std::filesystem::path& folder, std::string_view public_key, Ending ending,
                           const std::optional<Checkpoint>& kept = {});
// For a log that is being written, and has reached `end`.
Verification verify_up_to(const Checkpoint& end, const std::filesystem::path& folder,
                          std::string_view public_key, const std::optional<Checkpoint>& kept);

}  // namespace trias::audit
