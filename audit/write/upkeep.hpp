// The work on closed segments: compression, indexing and retention.
#pragma once

#include <map>
#include <shared_mutex>

#include "audit/search/indexes.hpp"
#include "audit/write/writer.hpp"

namespace trias::audit {

class Upkeep {
 public:
  Upkeep(std::filesystem::path folder, std::string public_key, const LogSettings& settings, Writer& writer,
         Indexes& indexes);

  // Does now what the thread would do soon.
  void run(const std::stop_token& stop = {});
  // No segment is removed for as long as this is held.
  std::shared_lock<std::shared_mutex> hold_segments() { return std::shared_lock(removal_); }

 private:
  void keep_running(const std::stop_token& stop);
  void compress(std::uint64_t number);
  void apply_retention(const Checkpoint& end);
  std::optional<Checkpoint> first_to_keep(const std::vector<std::uint64_t>& numbers,
                                          const Checkpoint& end) const;

  const std::filesystem::path folder_;
  const std::string public_key_;
  const LogSettings& settings_;
  Writer& writer_;
  Indexes& indexes_;

  std::mutex running_;
  std::shared_mutex removal_;
  std::map<std::uint64_t, std::string> damaged_;  // their files' identities, so as to check each only once
  std::jthread thread_;                           // last, so that it stops first
};

// Blocks until all that was added is on disk. Throws WriteError if that fails.
void await_sync(Writer& writer);

}  // namespace trias::audit
