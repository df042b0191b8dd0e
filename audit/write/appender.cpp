#include "audit/write/appender.hpp"

#include "audit/format/segment.hpp"

namespace trias::audit {
namespace {

constexpr std::uint64_t room_step = 64 << 10;

// For when there is no segment at all, and part of the reserve is better than none.
void take_what_room_there_is(const File& file) {
  try {
    for (std::uint64_t taken = 0; taken < reserve_bytes; taken += room_step) file.set_aside(taken, room_step);
  } catch (const WriteError&) {
    // Common writes are refused until the rest can be had.
  }
}

}  // namespace

Appender::Appender(std::filesystem::path folder, const crypto::SigningKey& key, std::function<Time()> clock,
                   const Resumption& start)
    : first_kept(start.first_kept),
      folder_(std::move(folder)),
      key_(key),
      clock_(std::move(clock)),
      encoder_(start.end),
      next_segment_(start.next_segment),
      lacks_head_(start.lacks_head),
      signed_offset_(start.end.offset) {}

template <typename Add>
void Appender::write(const Add& add) {
  ensure_segment();
  catch_up();
  try {
    for (const Waiting& each : waiting) encoder_.add_sequel(each.sequel, each.verdict);
    add();
    file_->write(position().offset, encoder_.batch());
  } catch (...) {
    encoder_.take_back();
    // Cutting gives up the reserve, so only if part was written. If cutting fails, the file is abandoned.
    const std::shared_ptr<File> file = std::move(file_);
    if (file->size() > position().offset) file->truncate(position().offset);
    file_ = file;
    room_end_ = 0;
    throw;
  }
  encoder_.commit();
  waiting.clear();
}

std::uint64_t Appender::write_event(const IntentTerms& terms, const Intent& intent, const Waiting* outcome,
                                    Room room) {
  ensure_segment();
  if (room == Room::common) keep_reserve(terms[act_part].size() + intent.values.size());
  std::uint64_t sequence = 0;
  write([&] {
    sequence = encoder_.add_intent(terms, intent, clock_());
    if (outcome == nullptr) return;
    Sequel sequel = outcome->sequel;
    sequel.sequence = sequence;
    encoder_.add_sequel(sequel, outcome->verdict);
  });
  return sequence;
}

std::uint64_t Appender::stage_event(const IntentTerms& terms, const Intent& intent, Unwritten& copy) {
  ensure_segment();
  keep_reserve(terms[act_part].size() + intent.values.size());
  for (const Waiting& each : waiting) encoder_.add_sequel(each.sequel, each.verdict);
  const std::uint64_t sequence = encoder_.add_intent(terms, intent, clock_());
  unconfirmed_ += encoder_.batch();
  encoder_.commit();
  waiting.clear();
  copy.file = file_;
  copy.offset = position().offset - unconfirmed_.size();
  copy.bytes = unconfirmed_;
  return sequence;
}

void Appender::confirm(const Unwritten& written) {
  if (written.file != file_) return;
  const std::uint64_t left = position().offset - (written.offset + written.bytes.size());
  if (left < unconfirmed_.size()) unconfirmed_.erase(0, unconfirmed_.size() - left);
}

void Appender::catch_up() {
  if (unconfirmed_.empty()) return;
  file_->write(position().offset - unconfirmed_.size(), unconfirmed_);
  unconfirmed_.clear();
}

void Appender::write_checkpoint(Occasion occasion) {
  write([&] {
    Checkpoint mark = checkpoint(occasion);
    mark.at = encoder_.position();
    mark.sign(key_);
    encoder_.add_checkpoint(mark);
  });
  signed_offset_ = position().offset;
}

void Appender::flush() {
  catch_up();
  if (!waiting.empty()) write([] {});
}

// The old segment is synced first: after a power cut, the new one must not name an end that was lost.
void Appender::rotate() {
  const std::shared_ptr<File> old = file_;
  if (!old) return ensure_segment();
  flush();
  const std::uint64_t size = position().offset;
  const Draft draft(segment_path(folder_, next_segment_));
  draft.file->set_aside(0, reserve_bytes);
  abandon();  // for good, if the sync fails
  old->sync();
  file_ = old;
  start_segment(draft.file);
  if (old->size() == size) old->truncate(size);
}

void Appender::ensure_segment() {
  if (file_) return;
  const Draft draft(segment_path(folder_, next_segment_));
  take_what_room_there_is(*draft.file);
  start_segment(draft.file);
}

void Appender::start_segment(std::shared_ptr<File> draft) {
  Checkpoint opening = checkpoint(lacks_head_ ? Occasion::headless_opening : Occasion::opening);
  opening.segment = next_segment_;
  opening.sign(key_);
  Encoder encoder({next_segment_, plain_preamble.size(), opening.at.next_sequence, opening.at.chain});
  encoder.add_checkpoint(opening);
  draft->write(0, std::string(plain_preamble).append(encoder.batch()));
  encoder.commit();
  abandon();  // the new file may get its name even if this fails, and then the old one must have ended
  draft->rename(segment_path(folder_, next_segment_));
  ++next_segment_;
  encoder_ = std::move(encoder);
  file_ = std::move(draft);
  opening_ = std::move(opening);
  lacks_head_ = false;
  signed_offset_ = position().offset;
  room_end_ = 0;
}

void Appender::check_file() const {
  if (file_ && file_->is_deleted()) file_->fail("go on with", ENOENT);
  if (file_ && file_->size() != position().offset) {
    throw WriteError("something else changed the length of " +
                     segment_path(folder_, position().segment).native());
  }
}

// The reserve is room that the file system has promised to this file, so no other writer can take it.
void Appender::keep_reserve(std::uint64_t beyond) {
  const std::uint64_t offset = position().offset;
  if (offset + beyond + reserve_bytes <= room_end_) return;
  file_->set_aside(offset, beyond + reserve_bytes + room_step);
  if (file_->is_disk_full()) file_->fail("find room for", ENOSPC);
  room_end_ = offset + beyond + reserve_bytes + room_step;
}

bool Appender::look_after_reserve() {
  if (!file_) return false;
  if (file_->is_disk_full()) room_end_ = 0;
  try {
    keep_reserve(0);
    return true;
  } catch (const WriteError&) {
    return false;  // the next common write finds the same, and reports it
  }
}

Checkpoint Appender::checkpoint(Occasion occasion) const {
  return {occasion, position().segment, position(), first_kept, clock_()};
}

}  // namespace trias::audit
