// A signed statement of how far the log had come.
#pragma once

#include <filesystem>
#include <optional>

#include "audit/format/terms.hpp"
#include "crypto/signature.hpp"

namespace trias::audit {

// A place between two entries.
struct Position {
  std::uint64_t segment = 0;  // 0 before the first
  std::uint64_t offset = 0;   // in the segment as it was written, before compression
  std::uint64_t next_sequence = 1;
  crypto::HashChain chain;

  bool is_at(const Position& other) const {
    return segment == other.segment && offset == other.offset && chain == other.chain;
  }
};

// Retention has removed all that came before.
struct FirstKept {
  std::uint64_t segment = 1;
  std::uint64_t sequence = 1;
};

// It is signed too, so that a checkpoint from a segment can't pass for the head.
enum class Occasion : std::uint8_t {
  opening,           // a segment's first entry; `at` is the end of the segment before
  headless_opening,  // the same, by a server that found no sound head
  interim,
  closing,
  head,
  closed_head,  // the server stopped in good order, so nothing may follow
};

// Starts a checkpoint's body, so that a reader can find its feet after damage.
inline constexpr std::string_view checkpoint_marker{"\xff\0signed", 8};

struct Checkpoint {
  Occasion occasion = Occasion::interim;
  std::uint64_t segment = 0;  // the one being written
  Position at;
  FirstKept first_kept;
  Time time = 0;
  std::string signature;

  bool is_opening() const { return occasion <= Occasion::headless_opening; }
  void sign(const crypto::SigningKey& key);
  bool is_signed_by(std::string_view public_key) const;

  // As an entry's body. `read` throws Malformed.
  void write(std::string& body) const;
  static Checkpoint read(std::string_view body);

  // As one line of JSON: the head, and what is kept off the host.
  std::string json() const;
  static std::optional<Checkpoint> from_json(std::string_view text);
};

// The head is the newest checkpoint. It lies beside the folder, so that putting back an old copy of the
// folder is noticed.
std::filesystem::path head_path(const std::filesystem::path& folder);
// Nothing if it is missing, damaged or not signed by this key.
std::optional<Checkpoint> read_head(const std::filesystem::path& folder, std::string_view public_key);
// Throws WriteError.
void write_head(const std::filesystem::path& folder, const Checkpoint& head, bool sync);

}  // namespace trias::audit
