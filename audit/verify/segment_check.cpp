#include "audit/verify/segment_check.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "audit/format/entry.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

class Walk {
 public:
  Walk(SegmentCheck& check, const std::vector<Position>& landmarks, std::string name)
      : check_(check), landmarks_(landmarks), name_(std::move(name)) {}

  void follow_chain(SegmentReader& reader, std::uint64_t limit) {
    while (check_.end.offset < limit) {
      const std::optional<Block> block = reader.next();
      if (!block) return;
      std::string_view rest = block->entries;
      do {
        const std::optional<Entry> entry = take_entry(rest);
        if (entry && step(*entry)) continue;
        check_.may_be_torn = !reader.is_packed() && !check_.is_closed;
        check_.fault = {
            entry ? record_of(*entry) : check_.end.next_sequence,
            fmt::format(fmt::runtime(entry ? "{} has an altered, missing or misplaced entry at byte {}"
                                           : "{} is cut short or damaged at byte {}"),
                        name_, reader.is_packed() ? block->offset : check_.end.offset)};
        return;
      } while (!rest.empty() && check_.end.offset < limit);
    }
  }

  // A signature covers the checkpoints before it too, so in a sound segment only the last needs checking.
  void check_signatures(std::string_view public_key) {
    const auto is_good = [&](const Mark& mark) {
      return mark.is_in_place && mark.checkpoint.is_signed_by(public_key);
    };
    if (marks_.empty()) return;
    const auto bad = is_good(marks_.back()) ? marks_.end()
                                            : std::partition_point(marks_.begin(), marks_.end() - 1, is_good);
    if (bad != marks_.begin()) check_.last_signed = std::prev(bad)->checkpoint;
    if (bad == marks_.end()) return;
    check_.may_be_torn = false;
    check_.fault = {check_.last_signed.at.next_sequence,
                    fmt::format("{} was rewritten after the checkpoint of {}: the next one does not sign it",
                                name_, format_time(check_.last_signed.time))};
  }

 private:
  struct Mark {
    Checkpoint checkpoint;
    bool is_in_place;
  };

  bool step(const Entry& entry) {
    Position& end = check_.end;
    crypto::HashChain chain = end.chain;
    chain.add(entry.chained);
    if (!chain.view().starts_with(entry.tag())) return false;
    try {
      read(entry);
    } catch (const Malformed&) {
      return false;
    }
    end.chain = chain;
    end.offset += entry.size();
    for (const Position& landmark : landmarks_) {
      if (landmark.is_at(end)) check_.passed.push_back(landmark);
    }
    return true;
  }

  void read(const Entry& entry) {
    const bool is_first = check_.end.offset == plain_preamble.size();
    if (is_first && entry.kind != Kind::checkpoint) throw Malformed();
    check_.is_closed = false;
    if (entry.kind == Kind::intent) {
      check_.end.next_sequence = Cursor(entry.body).number() + 1;
      ++check_.records;
    } else if (entry.kind == Kind::checkpoint && !is_first) {
      Checkpoint checkpoint = Checkpoint::read(entry.body);
      const bool is_in_place = checkpoint.at.is_at(check_.end) && checkpoint.occasion < Occasion::head;
      check_.is_closed = checkpoint.occasion == Occasion::closing;
      marks_.push_back({std::move(checkpoint), is_in_place});
    }
  }

  // An outcome belongs to a record that began earlier.
  std::uint64_t record_of(const Entry& entry) const {
    const std::uint64_t next = check_.end.next_sequence;
    try {
      return is_sequel(entry.kind)
                 ? std::clamp<std::uint64_t>(Cursor(entry.body).number(), 1, std::max<std::uint64_t>(next, 1))
                 : next;
    } catch (const Malformed&) {
      return next;
    }
  }

  SegmentCheck& check_;
  const std::vector<Position>& landmarks_;
  std::string name_;
  std::vector<Mark> marks_;
};

}  // namespace

bool SegmentCheck::has_passed(const Position& landmark) const {
  return std::any_of(passed.begin(), passed.end(),
                     [&](const Position& each) { return each.is_at(landmark); });
}

SegmentCheck check_segment(const fs::path& folder, std::uint64_t number, std::string_view public_key,
                           const std::vector<Position>& landmarks, std::uint64_t limit) {
  const std::string name = segment_path({}, number);
  SegmentCheck check{.opening = read_opening(folder, number, public_key)};
  try {
    const File file(segment_path(folder, number), O_RDONLY);
    SegmentReader reader(file, limit);
    if (!reader.has_sound_preamble() || !check.opening) {
      check.fault = {
          check.opening ? check.opening->at.next_sequence : 0,
          name + (reader.has_sound_preamble() ? " does not open with a checkpoint that this key signed for it"
                                              : " does not start as a segment of format 1 does")};
      return check;
    }
    check.last_signed = *check.opening;
    check.end = {number, plain_preamble.size(), check.opening->at.next_sequence, check.opening->at.chain};
    Walk walk(check, landmarks, name);
    walk.follow_chain(reader, limit);
    walk.check_signatures(public_key);
  } catch (const WriteError& error) {
    check.fault = {check.opening ? check.end.next_sequence : 0, error.what()};
  }
  return check;
}

}  // namespace trias::audit
