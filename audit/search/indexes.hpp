// Each closed segment's index is a file beside it, and the open segment's is in memory.
#pragma once

#include "audit/search/index_builder.hpp"
#include "audit/search/section_cache.hpp"

namespace trias::audit {

std::filesystem::path index_path(const std::filesystem::path& folder, std::uint64_t number);

// An open segment and its index, for one thread. What is missing, stale or damaged is built again.
class IndexedSegment {
 public:
  IndexedSegment(const std::filesystem::path& folder, std::uint64_t number, std::string_view key,
                 SectionCache& cache);

  const File& file() const { return file_; }
  // It lasts as long as this object.
  std::string_view section(std::size_t which);
  Summary summary();
  void use(Sections sections);

 private:
  SharedBytes load(std::size_t which) const;
  void save(const Sections& sections) const;
  std::string seal(std::size_t which, std::string_view frame) const;

  File file_;
  std::string identity_;
  std::filesystem::path path_;
  std::string_view key_;
  SectionCache& cache_;
  std::array<SharedBytes, section_count> sections_;
};

// Safe to use from any thread.
class Indexes {
 public:
  // `key` authenticates the files, since a forged index could hide records from a search.
  Indexes(std::filesystem::path folder, std::string key) : folder_(std::move(folder)), key_(std::move(key)) {}

  const std::filesystem::path& folder() const { return folder_; }
  // `end` is how far the log has been written. Throws WriteError if the segment can't be read.
  std::unique_ptr<IndexedSegment> open(std::uint64_t number, const Position& end);
  // False if the open segment is damaged.
  bool catch_up(const Position& end);

 private:
  bool advance(const File& file, const Position& end);

  const std::filesystem::path folder_;
  const std::string key_;
  SectionCache cache_;
  std::mutex mutex_;
  std::uint64_t open_segment_ = 0;
  IndexBuilder builder_;
};

}  // namespace trias::audit
