// Finds where a log goes on from when it is opened.
#pragma once

#include "audit/format/checkpoint.hpp"

namespace trias::audit {

struct Resumption {
  Position end;  // which the next segment will name as the one before it
  std::uint64_t next_segment = 1;
  FirstKept first_kept;
  bool lacks_head = false;
  std::string crash;  // what a crash left, in words; empty if there was none
};

// Takes in what a crash left beyond the head. Anything else that is wrong is left as it is: the log goes on
// from its signed end, so `verify` keeps finding the fault until the files are put back.
Resumption resume(const std::filesystem::path& folder, std::string_view public_key);

}  // namespace trias::audit
