#include "audit/verify/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

std::string name_of(std::uint64_t segment) { return segment_path({}, segment); }

// Each segment is checked by itself. What is left is to see that they join up, and reach far enough.
class Verifier {
 public:
  Verifier(const fs::path& folder, std::string_view public_key, const std::optional<Checkpoint>& head,
           const std::optional<Checkpoint>& kept, bool is_live)
      : public_key_(public_key), kept_(kept) {
    std::vector<Position> landmarks;
    if (head) landmarks.push_back(head->at);
    if (kept) landmarks.push_back(kept->at);
    if (head) first_kept_ = head->first_kept;
    for (const std::uint64_t number : segments_in(folder)) {
      if (is_live && number > head->at.segment) break;
      const std::uint64_t limit = is_live && number == head->at.segment ? head->at.offset : no_limit;
      const SegmentCheck& check = checks_[number] =
          check_segment(folder, number, public_key, landmarks, limit);
      if (check.last_signed.first_kept.segment > first_kept_.segment)
        first_kept_ = check.last_signed.first_kept;
    }
  }

  void hold_to_head(const Checkpoint& head) {
    if (!checks_.empty() && head.at.segment <= checks_.rbegin()->first) {
      auto& [number, last] = *checks_.rbegin();
      const bool was_open =
          head.at.segment < number || (head.occasion == Occasion::head && last.has_passed(head.at));
      if (was_open && last.may_be_torn) {
        last.fault.reset();
        result_.notes.push_back(name_of(number) + " ends in a write that a crash left unfinished.");
      }
      if (was_open && !last.fault && !last.is_closed) note_unsigned(last, head);
    }
    require(head.at, head.occasion == Occasion::closed_head);
  }

  void lack_head(const fs::path& folder, Ending ending) {
    if (ending == Ending::head) {
      return report(end_of_all(),
                    fmt::format("{} is missing or not signed by this key, so the log's end may have been cut",
                                head_path(folder).filename().native()));
    }
    if (checks_.empty()) return report(first_kept_.sequence, "there is no segment in " + folder.native());
    const SegmentCheck& last = checks_.rbegin()->second;
    if (last.is_closed) {
      result_.notes.push_back(
          fmt::format("With no head beside the copy, nothing shows whether the log went on after {}.",
                      format_time(last.last_signed.time)));
    } else if (kept_ && !last.fault) {
      note_unsigned(last, *kept_);
    } else if (!last.fault) {
      report(end_of_all(),
             "the copy has no head and no closing checkpoint, so its end may have been cut; if the "
             "server was running, name a checkpoint from before the copy with --checkpoint");
    }
  }

  Verification finish() {
    std::uint64_t previous = 0;
    for (const auto& [number, check] : checks_) {
      if (check.opening) join(previous, *check.opening);
      if (check.fault)
        report(check.fault->record != 0 ? check.fault->record : start_of(number), check.fault->text);
      if (!check.opening) continue;
      previous = number;
      result_.records += check.records;
      if (result_.first_sequence == 0) result_.first_sequence = check.opening->at.next_sequence;
      result_.last_sequence = check.end.next_sequence - 1;
    }
    if (kept_) hold_to_kept(*kept_);
    if (first_kept_.segment > 1) {
      result_.notes.push_back(
          fmt::format("Retention has removed the records before {}.", first_kept_.sequence));
    }
    std::stable_sort(result_.faults.begin(), result_.faults.end(),
                     [](const Fault& left, const Fault& right) { return left.record < right.record; });
    return std::move(result_);
  }

 private:
  void join(std::uint64_t previous, const Checkpoint& opening) {
    if (opening.occasion == Occasion::headless_opening) {
      report(
          opening.at.next_sequence,
          fmt::format(
              "the server found no sound head when it started at {}, so records before {} may have been cut",
              format_time(opening.time), name_of(opening.segment)));
    }
    if (opening.at.segment < previous) {
      report(start_of(previous),
             fmt::format("{} does not follow {}", name_of(opening.segment), name_of(previous)));
    }
    if (opening.at.segment >= first_kept_.segment || checks_.contains(opening.at.segment))
      require(opening.at, true);
  }

  void hold_to_kept(const Checkpoint& kept) {
    if (!kept.is_signed_by(public_key_)) return report(0, "the checkpoint is not signed by this log's key");
    if (kept.at.segment < first_kept_.segment) {
      return report(0, "the checkpoint is in a segment that retention has removed: give a later one");
    }
    require(kept.at, false);
  }

  // The log must go through a signed position and, if `is_end`, its segment must go no further.
  void require(const Position& at, bool is_end) {
    const auto found = checks_.find(at.segment);
    if (found == checks_.end()) return report_missing(at);
    const SegmentCheck& check = found->second;
    if (check.fault || check.end.is_at(at) || (!is_end && check.has_passed(at))) return;
    const std::string name = name_of(at.segment);
    if (check.end.offset < at.offset) {
      report_cut(check, at);
    } else if (is_end && check.end.offset > at.offset) {
      report(at.next_sequence, name + " goes on after its signed end");
    } else if (check.last_signed.at.segment == at.segment && check.last_signed.at.offset >= at.offset) {
      report(start_of(at.segment),
             name + " was replaced: it is signed, but differs from what was signed before");
    } else {
      report(check.last_signed.at.next_sequence, name + " was rewritten after its last checkpoint");
    }
  }

  // The signature that covered the last of what is left went with the cut.
  void report_cut(const SegmentCheck& check, const Position& at) {
    const std::uint64_t last = std::max<std::uint64_t>(at.next_sequence - 1, 1);
    const std::uint64_t first_unsigned = check.last_signed.at.next_sequence;
    std::string text = fmt::format("{} is cut short: it had {} more bytes, up to record {}",
                                   name_of(at.segment), at.offset - check.end.offset, last);
    if (first_unsigned < check.end.next_sequence)
      text += fmt::format("; nothing now signs the records from {} on", first_unsigned);
    report(check.end.next_sequence <= last ? check.end.next_sequence : std::min(first_unsigned, last), text);
  }

  void report_missing(const Position& at) {
    const auto after = checks_.lower_bound(at.segment);
    const std::uint64_t first = after == checks_.begin() ? first_kept_.segment : std::prev(after)->first + 1;
    report(start_of(at.segment),
           first >= at.segment ? name_of(at.segment) + " is missing"
                               : fmt::format("{} to {} are missing", name_of(first), name_of(at.segment)));
  }

  void note_unsigned(const SegmentCheck& last, const Checkpoint& other) {
    const std::uint64_t first = std::max(last.last_signed.at.next_sequence, other.at.next_sequence);
    if (first >= last.end.next_sequence) return;
    result_.notes.push_back(fmt::format("The records from {} on are chained, but not yet signed.", first));
  }

  // By the segments before it, since its own word may be lost.
  std::uint64_t start_of(std::uint64_t segment) const {
    for (auto before = std::make_reverse_iterator(checks_.lower_bound(segment)); before != checks_.rend();
         ++before) {
      if (before->second.end.segment != 0) return before->second.end.next_sequence;
    }
    return first_kept_.sequence;
  }

  std::uint64_t end_of_all() const { return start_of(no_limit); }

  void report(std::uint64_t record, std::string text) {
    const auto is_same = [&](const Fault& fault) { return fault.text == text; };
    if (std::none_of(result_.faults.begin(), result_.faults.end(), is_same))
      result_.faults.push_back({record, std::move(text)});
  }

  std::string_view public_key_;
  const std::optional<Checkpoint>& kept_;
  std::map<std::uint64_t, SegmentCheck> checks_;
  FirstKept first_kept_;
  Verification result_;
};

}  // namespace

Verification verify_folder(const fs::path& folder, std::string_view public_key, Ending ending,
                           const std::optional<Checkpoint>& kept) {
  const std::optional<Checkpoint> head = read_head(folder, public_key);
  Verifier verifier(folder, public_key, head, kept, false);
  if (head) {
    verifier.hold_to_head(*head);
  } else {
    verifier.lack_head(folder, fs::exists(head_path(folder)) ? Ending::head : ending);
  }
  return verifier.finish();
}

Verification verify_up_to(const Checkpoint& end, const fs::path& folder, std::string_view public_key,
                          const std::optional<Checkpoint>& kept) {
  Verifier verifier(folder, public_key, end, kept, true);
  verifier.hold_to_head(end);
  return verifier.finish();
}

}  // namespace trias::audit
