#include "audit/format/segment.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "audit/format/compression.hpp"
#include "audit/format/entry.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t full_block_bytes = 32 << 10;
constexpr std::size_t max_block_bytes = full_block_bytes + max_entry_bytes;
constexpr std::size_t window_bytes = 256 << 10;
constexpr std::size_t block_header_bytes = 8;
constexpr std::string_view zstd_magic = "\x28\xb5\x2f\xfd";
constexpr std::size_t bytes_before_marker = 3;  // a checkpoint's length and kind

// The frame's size and checksum. zstd ignores some bits of a frame, so its own checksum would not do.
std::uint64_t header_of(std::string_view frame) {
  return XXH3_64bits(frame.data(), frame.size()) << 32 | frame.size();
}

// Unpacking is a quarter of a search's time, which a small saving isn't worth.
std::string frame_of(std::string_view entries) {
  const bool has_much_text = entries.size() > full_block_bytes / 8;
  std::string frame = compress(entries, has_much_text ? Effort::thorough : Effort::quick);
  return frame.size() <= entries.size() / 4 * 3 ? frame : compress(entries, Effort::none);
}

}  // namespace

fs::path segment_path(const fs::path& folder, std::uint64_t number) {
  return folder / fmt::format("{:08}.log", number);
}

std::vector<std::uint64_t> segments_in(const fs::path& folder) {
  std::vector<std::uint64_t> numbers;
  if (!fs::exists(folder)) return numbers;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    std::uint32_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (name == segment_path({}, number)) numbers.push_back(number);
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

SegmentReader::SegmentReader(const File& file, std::uint64_t limit) : file_(file), end_(file.size()) {
  std::string start;
  file.read(0, packed_preamble.size() + block_header_bytes + zstd_magic.size(), start);
  is_packed_ = start.starts_with(packed_preamble) ||
               (!start.starts_with(plain_preamble) && start.ends_with(zstd_magic));
  has_sound_preamble_ = start.starts_with(is_packed_ ? packed_preamble : plain_preamble);
  if (!is_packed_) end_ = std::min(end_, limit);
}

std::optional<Block> SegmentReader::next() {
  if (offset_ >= end_) return std::nullopt;
  const Block block = is_packed_ ? next_packed() : next_plain();
  offset_ = block.offset + block.size;
  return block;
}

std::string_view SegmentReader::reread(std::uint64_t offset, std::uint64_t size) {
  file_.read(window_offset_ = offset, size, window_);
  return is_packed_ ? unpack(window_) : window_;
}

// At least `wanted` bytes, unless the file ends first.
std::string_view SegmentReader::ahead(std::size_t wanted) {
  const std::uint64_t left = end_ - offset_;
  if (offset_ < window_offset_ || offset_ + std::min(wanted, left) > window_offset_ + window_.size()) {
    // Many readers want only the first block.
    const std::size_t size = offset_ == plain_preamble.size() ? wanted : std::max(wanted, window_bytes);
    file_.read(window_offset_ = offset_, std::min(size, left), window_);
  }
  return std::string_view(window_).substr(offset_ - window_offset_);
}

Block SegmentReader::next_plain() {
  for (const std::size_t wanted : {2 * full_block_bytes, max_entry_bytes}) {
    const std::string_view bytes = ahead(wanted).substr(0, wanted);
    std::string_view rest = bytes;
    std::size_t count = 0;
    while (count < max_block_entries && bytes.size() - rest.size() < full_block_bytes && take_entry(rest))
      ++count;
    const std::size_t size = bytes.size() - rest.size();
    if (size > 0) return {offset_, size, bytes.substr(0, size)};
  }
  return skip_to(checkpoint_marker, bytes_before_marker);
}

Block SegmentReader::next_packed() {
  if (const std::string_view header = ahead(block_header_bytes); header.size() >= block_header_bytes) {
    const std::size_t size = block_header_bytes + static_cast<std::uint32_t>(Cursor(header).fixed());
    const std::string_view entries = size > 2 * max_block_bytes ? "" : unpack(ahead(size).substr(0, size));
    if (!entries.empty()) return {offset_, size, entries};
  }
  return skip_to(zstd_magic, block_header_bytes);
}

std::string_view SegmentReader::unpack(std::string_view block) {
  if (block.size() < block_header_bytes) return {};
  const std::string_view frame = block.substr(block_header_bytes);
  if (Cursor(block).fixed() != header_of(frame) || !decompress(frame, max_block_bytes, unpacked_)) return {};
  return unpacked_;
}

// The damage reaches to `lead` bytes before the next marker.
Block SegmentReader::skip_to(std::string_view marker, std::size_t lead) {
  const std::uint64_t start = offset_;
  for (std::string_view bytes; (bytes = ahead(full_block_bytes)).size() > lead + marker.size();) {
    const std::size_t found = bytes.find(marker, lead + 1);
    if (found != std::string_view::npos) return {start, offset_ + found - lead - start, {}};
    offset_ += bytes.size() - lead - marker.size();
  }
  return {start, end_ - start, {}};
}

std::optional<Checkpoint> read_opening(const fs::path& folder, std::uint64_t number,
                                       std::string_view public_key) {
  try {
    const File file(segment_path(folder, number), O_RDONLY);
    SegmentReader reader(file);
    std::string_view entries = reader.next().value_or(Block{}).entries;
    const std::optional<Entry> entry = take_entry(entries);
    if (!entry) return std::nullopt;
    Checkpoint opening = Checkpoint::read(entry->body);
    if (opening.is_opening() && opening.segment == number && opening.is_signed_by(public_key)) return opening;
  } catch (const std::runtime_error&) {
    // Unreadable or malformed, which to the caller is the same as unsigned.
  }
  return std::nullopt;
}

void pack_segment(const fs::path& path) {
  const File plain(path, O_RDONLY);
  const std::string identity = plain.identity();
  const Draft draft(path);
  std::uint64_t written = 0;
  std::string packed(packed_preamble);
  SegmentReader reader(plain);
  while (const std::optional<Block> block = reader.next()) {
    if (block->entries.empty()) plain.fail("compress", EBADMSG);
    const std::string frame = frame_of(block->entries);
    put_fixed(packed, header_of(frame));
    packed += frame;
    if (packed.size() < window_bytes) continue;
    draft.file->write(written, packed);
    written += packed.size();
    packed.clear();
  }
  draft.file->write(written, packed);
  draft.file->sync();
  // Whatever was done to it meanwhile is evidence, which the copy must not replace.
  if (plain.identity() != identity) plain.fail("compress", EBUSY);
  draft.file->rename(path);
}

}  // namespace trias::audit
