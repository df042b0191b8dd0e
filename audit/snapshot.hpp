// The log at one moment, for a backup. The files are open, so compression and retention may go on.
#pragma once

#include <memory>
#include <vector>

#include "audit/format/file.hpp"

namespace trias::audit {

struct Snapshot {
  struct Segment {
    std::string name;
    std::unique_ptr<File> file;
    std::uint64_t size = 0;  // of the part that belongs to the snapshot
  };
  std::vector<Segment> segments;
  std::string head;  // the text of the head's file
};

}  // namespace trias::audit
