// Reads a segment, and works out which of its blocks a search has to look at.
#pragma once

#include "audit/format/entry.hpp"
#include "audit/format/segment.hpp"

namespace trias::audit {

// Both ends count. It starts empty.
struct Range {
  std::uint64_t low = UINT64_MAX;
  std::uint64_t high = 0;

  void include(std::uint64_t value) { *this = {std::min(low, value), std::max(high, value)}; }
  bool contains(std::uint64_t value) const { return low <= value && value <= high; }
  bool meets(const Range& other) const { return std::max(low, other.low) <= std::min(high, other.high); }
};

// These three are stored as they lie in memory: an index is of no use on another machine anyway.
struct Summary {
  Range sequences;
  Range times;
  Range strays;  // the earlier segments' records that this one has outcomes or fates for
  std::uint64_t damaged_places = 0;
};

struct BlockSummary {
  std::uint64_t offset;
  std::uint32_t size;
  std::uint32_t unfinished;  // records whose outcome is not in this segment
  Range sequences;
  Range times;
};

// `later` holds an outcome or a fate for a record of `block`.
struct Follower {
  std::uint32_t block;
  std::uint32_t later;
  auto operator<=>(const Follower&) const = default;
};

// A search loads only those that it needs.
enum Section : std::uint8_t {
  summary_section,
  blocks_section,
  followers_section,
  strays_section,  // for each: its kind, its body and its verdict
  terms_section,   // one for each part
  // One for each part. For each term: the blocks whose records have it, as differences.
  postings_section = terms_section + part_count,
  section_count = postings_section + part_count,
};
using Sections = std::array<std::string, section_count>;

class IndexBuilder {
 public:
  // Goes on from where the last call ended.
  void read(const File& file, std::uint64_t limit = no_limit);
  Sections sections() const;
  bool is_damaged() const { return summary_.damaged_places > 0; }

 private:
  struct Term {
    std::size_t offset;  // in its part's section
    std::string blocks;
    std::uint32_t last_block = UINT32_MAX;
  };

  void add(const Block& block, bool is_packed);
  void define(const Definition& definition);
  void add(const IntentEntry& intent);
  void add(const Sequel& sequel, std::string_view body);
  void post(Part part, std::uint64_t term, std::uint32_t block);

  std::uint64_t offset_ = plain_preamble.size();
  Summary summary_;
  std::vector<BlockSummary> blocks_;
  std::vector<std::uint64_t> last_sequences_;  // up to the end of each block
  std::vector<std::uint32_t> last_followers_;
  std::size_t entries_in_block_ = 0;
  std::vector<Follower> followers_;
  std::string strays_;
  std::array<std::string, part_count> texts_;
  std::array<std::vector<Term>, part_count> terms_;
};

}  // namespace trias::audit
