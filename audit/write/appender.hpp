// The segment that is being written. Not safe for two threads at once. Failures throw WriteError.
#pragma once

#include <functional>

#include "audit/format/file.hpp"
#include "audit/write/encoder.hpp"
#include "audit/write/recovery.hpp"

namespace trias::audit {

inline constexpr std::uint64_t reserve_bytes = 1 << 20;

// An outcome or a fate that is not yet written. It is not yet encoded either, so it can go into any segment.
struct Waiting {
  Sequel sequel;
  std::string verdict;
};

// Entries that are in the chain, and that their file may still lack.
struct Unwritten {
  std::shared_ptr<File> file;
  std::uint64_t offset = 0;
  std::string bytes;
};

class Appender {
 public:
  Appender(std::filesystem::path folder, const crypto::SigningKey& key, std::function<Time()> clock,
           const Resumption& start);

  // Each of these first writes what is waiting, and writes all or nothing.
  std::uint64_t write_event(const IntentTerms& terms, const Intent& intent, const Waiting* outcome,
                            Room room);
  void write_checkpoint(Occasion occasion);
  void flush();

  // Leaves the writing to the caller, who needs no lock for it, and then confirms. `copy` starts with what
  // others have yet to confirm, so the file never has a gap; the same bytes may be written twice.
  std::uint64_t stage_event(const IntentTerms& terms, const Intent& intent, Unwritten& copy);
  void confirm(const Unwritten& written);
  // Writes what nobody has confirmed.
  void catch_up();

  // Goes on in a new segment, or throws and stays in this one.
  void rotate();
  // Nothing more goes into this segment. The next write starts another.
  void abandon() {
    file_.reset();
    unconfirmed_.clear();
  }
  // Throws if someone else has deleted the segment or changed its length.
  void check_file() const;
  // Notices a full disk, and wins the reserve back after one. Returns whether it is whole.
  bool look_after_reserve();

  // Of what is written. It is not yet signed.
  Checkpoint checkpoint(Occasion occasion) const;
  const Position& position() const { return encoder_.committed(); }
  const std::shared_ptr<File>& file() const { return file_; }  // null between segments
  bool has_unsigned_entries() const { return position().offset != signed_offset_; }
  // Unless it has no records, the time since the segment began.
  Time age() const {
    return position().next_sequence > opening_.at.next_sequence ? clock_() - opening_.time : 0;
  }

  std::vector<Waiting> waiting;
  FirstKept first_kept;

 private:
  template <typename Add>
  void write(const Add& add);
  void start_segment(std::shared_ptr<File> draft);
  void ensure_segment();
  void keep_reserve(std::uint64_t beyond);

  std::filesystem::path folder_;
  const crypto::SigningKey& key_;
  std::function<Time()> clock_;
  Encoder encoder_;
  std::uint64_t next_segment_;
  bool lacks_head_;
  std::shared_ptr<File> file_;
  std::string unconfirmed_;  // ends at position()
  Checkpoint opening_;
  std::uint64_t signed_offset_;
  std::uint64_t room_end_ = 0;  // the disk has promised the file room up to here
};

}  // namespace trias::audit
