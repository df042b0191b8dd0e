// A segment's file: a line that names the format, then entries, as written or in compressed blocks.
#pragma once

#include <optional>
#include <vector>

#include "audit/format/checkpoint.hpp"
#include "audit/format/file.hpp"

namespace trias::audit {

inline constexpr std::string_view plain_preamble = "trias-audit 1 raw\n";
inline constexpr std::string_view packed_preamble = "trias-audit 1 zst\n";
inline constexpr std::uint64_t no_limit = UINT64_MAX;

// A search unpacks a whole block to read one record, so blocks are small.
inline constexpr std::size_t max_block_entries = 128;

std::filesystem::path segment_path(const std::filesystem::path& folder, std::uint64_t number);
// Oldest first.
std::vector<std::uint64_t> segments_in(const std::filesystem::path& folder);

// Some whole entries, or else bytes that can't be read as such.
struct Block {
  std::uint64_t offset = 0;  // in the file
  std::uint64_t size = 0;
  std::string_view entries;  // empty if it is damaged
};

class SegmentReader {
 public:
  // Reads no more of a plain file than `limit`: a write may be under way beyond it.
  explicit SegmentReader(const File& file, std::uint64_t limit = no_limit);

  bool is_packed() const { return is_packed_; }
  bool has_sound_preamble() const { return has_sound_preamble_; }
  void seek(std::uint64_t offset) { offset_ = offset; }

  // What these two return lasts until the next call of either.
  std::optional<Block> next();
  // A block that `next` once gave. Empty if it is damaged now.
  std::string_view reread(std::uint64_t offset, std::uint64_t size);

 private:
  std::string_view ahead(std::size_t wanted);
  Block next_plain();
  Block next_packed();
  std::string_view unpack(std::string_view block);
  Block skip_to(std::string_view marker, std::size_t lead);

  const File& file_;
  std::uint64_t end_;
  std::uint64_t offset_ = plain_preamble.size();
  bool is_packed_ = false;
  bool has_sound_preamble_ = false;
  std::string window_;
  std::uint64_t window_offset_ = 0;
  std::string unpacked_;
};

// The checkpoint that starts the segment, if it is there and signed.
std::optional<Checkpoint> read_opening(const std::filesystem::path& folder, std::uint64_t number,
                                       std::string_view public_key);

// Replaces a plain segment with the same entries, compressed. A crash leaves the one or the other.
void pack_segment(const std::filesystem::path& path);

}  // namespace trias::audit
