// A physical copy of the private engine, taken while it runs. Failures throw EngineError.
#pragma once

#include "proxy/backup/archive.hpp"
#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

// Call the three steps in order. A restore replays the write-ahead log to its end, so the copy shows the
// moment of mark_end(), which is brief enough to hold the control store still for.
class EngineCopy {
 public:
  explicit EngineCopy(const EngineAddress& engine);

  void write_files(ArchiveWriter& archive);
  // May be repeated, to choose a later moment.
  void mark_end();
  void write_wal(ArchiveWriter& archive);

 private:
  const EngineAddress& engine_;
  ControlConnection control_;  // its slot keeps the write-ahead log, for as long as it is open
  std::string start_;
  std::string end_;
};

}  // namespace trias::proxy
