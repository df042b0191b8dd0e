// A query, applied to one segment. Each condition on text is tested once for each term, not for each record.
#pragma once

#include <span>

#include "audit/search/indexes.hpp"
#include "audit/search/query.hpp"

namespace trias::audit {

class Sieve {
 public:
  Sieve(const Query& query, IndexedSegment& segment) : query_(query), segment_(segment) {}

  // In order, the blocks that may hold a record that passes. Call it first.
  std::vector<std::uint32_t> choose_blocks(std::span<const BlockSummary> blocks);
  // These two are false only if the record can't pass.
  bool admits(const IntentEntry& intent) const;
  bool admits_verdict(std::uint64_t number) const { return admits(verdict_part, number); }
  // By the conditions that `admits(intent)` could not decide.
  bool passes(const Record& record) const;

  // Ahead of their use.
  void load_terms();
  // Empty if it was lost to damage.
  std::string_view term(Part part, std::uint64_t number);

 private:
  using Flags = std::vector<std::uint8_t>;

  bool admits(Part part, std::uint64_t number) const {
    return number >= is_barred_[part].size() || is_barred_[part][number] == 0;
  }
  const std::vector<std::string_view>& terms_of(Part part);
  Flags terms_passing(const Condition& condition, Part part);
  void mark_blocks(Part part, const Flags& terms, Flags& blocks);

  const Query& query_;
  IndexedSegment& segment_;
  std::array<std::vector<std::string_view>, part_count> terms_;
  std::array<Flags, part_count> is_barred_;
  std::vector<const Condition*> undecided_;
};

}  // namespace trias::audit
