#include "audit/search/indexes.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <utility>

#include "audit/format/compression.hpp"
#include "crypto/primitives.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

// The file starts with where each section ends. A section is a seal and a zstd frame.
constexpr int index_version = 1;
constexpr std::size_t table_bytes = 8 * section_count;
constexpr std::size_t seal_bytes = 32;
constexpr std::size_t max_section_bytes = std::size_t{8} << 30;

}  // namespace

fs::path index_path(const fs::path& folder, std::uint64_t number) {
  return segment_path(folder, number).replace_extension(".index");
}

IndexedSegment::IndexedSegment(const fs::path& folder, std::uint64_t number, std::string_view key,
                               SectionCache& cache)
    : file_(segment_path(folder, number), O_RDONLY),
      identity_(file_.identity()),
      path_(index_path(folder, number)),
      key_(key),
      cache_(cache) {}

std::string_view IndexedSegment::section(std::size_t which) {
  SharedBytes& section = sections_[which];
  if (section) return *section;
  // The summary is read each time, so that a lost file is noticed.
  const std::string name = fmt::format("{} {}", identity_, which);
  if (which != summary_section) section = cache_.find(name);
  if (!section) section = load(which);
  if (!section) {
    IndexBuilder builder;
    builder.read(file_);
    Sections built = builder.sections();
    save(built);
    use(std::move(built));
  }
  if (which != summary_section) cache_.keep(name, section);
  return *section;
}

Summary IndexedSegment::summary() {
  Summary summary;
  section(summary_section).copy(reinterpret_cast<char*>(&summary), sizeof summary);
  return summary;
}

void IndexedSegment::use(Sections sections) {
  for (std::size_t which = 0; which < section_count; ++which) {
    if (!sections_[which]) sections_[which] = std::make_shared<std::string>(std::move(sections[which]));
  }
}

std::string IndexedSegment::seal(std::size_t which, std::string_view frame) const {
  return crypto::hmac_sha256(
      key_, fmt::format("{} {} {} {}", index_version, identity_, which, crypto::sha256(frame)));
}

SharedBytes IndexedSegment::load(std::size_t which) const {
  try {
    const File index(path_, O_RDONLY);
    std::string bytes;
    index.read(0, table_bytes, bytes);
    Cursor table(bytes);
    std::uint64_t start = table_bytes;
    for (std::size_t before = 0; before < which; ++before) start = table.fixed();
    const std::uint64_t end = table.fixed();
    if (start > end || end > index.size()) return nullptr;
    index.read(start, end - start, bytes);
    Cursor stored(bytes);
    const std::string_view given = stored.bytes(seal_bytes);
    auto section = std::make_shared<std::string>();
    const bool is_sound = crypto::equal_secrets(given, seal(which, stored.rest())) &&
                          decompress(stored.rest(), max_section_bytes, *section);
    return is_sound ? section : nullptr;
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

void IndexedSegment::save(const Sections& sections) const {
  std::string table;
  std::string contents;
  for (std::size_t which = 0; which < section_count; ++which) {
    const std::string frame =
        compress(sections[which], which < postings_section ? Effort::thorough : Effort::quick);
    contents.append(seal(which, frame)).append(frame);
    put_fixed(table, table_bytes + contents.size());
  }
  try {
    if (file_.is_deleted()) return;
    const Draft draft(path_);
    draft.file->write(0, table + contents);
    draft.file->rename(path_);
  } catch (const WriteError&) {
    // On a full disk a search goes on with the index in memory.
  }
}

std::unique_ptr<IndexedSegment> Indexes::open(std::uint64_t number, const Position& end) {
  auto segment = std::make_unique<IndexedSegment>(folder_, number, key_, cache_);
  if (number != end.segment) return segment;
  const std::lock_guard lock(mutex_);
  if (advance(segment->file(), end)) segment->use(builder_.sections());
  return segment;
}

bool Indexes::catch_up(const Position& end) {
  const File file(segment_path(folder_, end.segment), O_RDONLY);
  const std::lock_guard lock(mutex_);
  return !advance(file, end) || !builder_.is_damaged();
}

// False if the segment has been closed since `end` was taken.
bool Indexes::advance(const File& file, const Position& end) {
  if (end.segment < open_segment_ || SegmentReader(file).is_packed()) return false;
  if (std::exchange(open_segment_, end.segment) != end.segment) builder_ = {};
  builder_.read(file, end.offset);
  return true;
}

}  // namespace trias::audit
