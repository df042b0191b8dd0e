// Checks one segment by itself: its chain, and its signatures.
#pragma once

#include <vector>

#include "audit/format/segment.hpp"

namespace trias::audit {

struct Fault {
  std::uint64_t record = 0;  // the first that can't be vouched for; 0 if that isn't known
  std::string text;
};

struct SegmentCheck {
  std::optional<Checkpoint> opening;  // if it is signed, and for this segment
  Checkpoint last_signed;
  Position end;  // of the entries that are sound
  std::uint64_t records = 0;
  bool is_closed = false;  // it ends as a server that stops in good order leaves it

  std::optional<Fault> fault;
  bool may_be_torn = false;  // a crash could have caused the fault, if it is in what was never synced

  std::vector<Position> passed;  // those of the landmarks that the chain went through
  bool has_passed(const Position& landmark) const;
};

// Stops at the first fault, or at the offset `limit`.
SegmentCheck check_segment(const std::filesystem::path& folder, std::uint64_t number,
                           std::string_view public_key, const std::vector<Position>& landmarks = {},
                           std::uint64_t limit = no_limit);

}  // namespace trias::audit
