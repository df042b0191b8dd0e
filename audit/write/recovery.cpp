#include "audit/write/recovery.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "audit/verify/segment_check.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

void remove_drafts(const fs::path& folder) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    std::error_code ignored;
    if (entry.path().extension() == draft_extension) fs::remove(entry.path(), ignored);
  }
}

// So that the next segment can have the reserve, even on a full disk.
void free_reserve(const fs::path& path) {
  try {
    const File file(path, O_WRONLY);
    file.truncate(file.size());
  } catch (const WriteError&) {
    // It is gone or read-only, which `verify` or the first write will say.
  }
}

// Returns what became of them.
std::string put_aside(const fs::path& segment, std::string_view torn) {
  const fs::path aside = fs::path(segment).replace_extension(".torn");
  try {
    File(aside, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW).write(0, torn);
    return "moved to " + aside.filename().native();
  } catch (const WriteError&) {
    return "dropped";  // a full disk must not keep the server from starting
  }
}

std::string take_in(const fs::path& path, const SegmentCheck& check, std::uint64_t first_unsigned) {
  const File file(path, O_RDWR);
  std::string account = "the server did not stop in good order";
  if (first_unsigned < check.end.next_sequence) {
    account +=
        fmt::format("; records {} to {} were not yet signed", first_unsigned, check.end.next_sequence - 1);
  }
  if (check.fault) {
    std::string torn;
    file.read(check.end.offset, file.size() - check.end.offset, torn);
    account += fmt::format("; {} bytes of an unfinished write were {}", torn.size(), put_aside(path, torn));
    file.truncate(check.end.offset);
  }
  file.sync();  // before anything that is signed depends on it
  return account;
}

// Records may lie between the head and the end of a damaged file, and their numbers must not be used again.
std::uint64_t most_records_after(const Position& head, const fs::path& folder) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(segment_path(folder, head.segment), error);
  constexpr std::uint64_t least_intent_bytes = 16;
  return !error && size > head.offset ? (size - head.offset) / least_intent_bytes : 0;
}

}  // namespace

Resumption resume(const fs::path& folder, std::string_view public_key) {
  remove_drafts(folder);
  const std::optional<Checkpoint> head = read_head(folder, public_key);
  const Checkpoint known = head.value_or(Checkpoint{});
  std::vector<std::uint64_t> numbers = segments_in(folder);
  Resumption found{known.at, std::max(known.segment, numbers.empty() ? 0 : numbers.back()) + 1,
                   known.first_kept, !head};
  while (!numbers.empty() && numbers.back() > known.segment &&
         !read_opening(folder, numbers.back(), public_key)) {
    numbers.pop_back();
  }
  const std::uint64_t last = std::max(known.segment, numbers.empty() ? 0 : numbers.back());
  const fs::path path = segment_path(folder, last);
  free_reserve(path);
  const SegmentCheck check = check_segment(folder, last, public_key, {known.at});
  if (check.last_signed.first_kept.segment > found.first_kept.segment)
    found.first_kept = check.last_signed.first_kept;

  const bool is_past_head = last > known.segment;
  const bool was_open =
      head && (is_past_head || (known.occasion == Occasion::head && check.has_passed(known.at)));
  if (was_open && (!check.fault || check.may_be_torn)) {
    found.end = check.end;
    found.crash = take_in(path, check, std::max(known.at.next_sequence, check.last_signed.at.next_sequence));
    return found;
  }
  if (head && !check.fault && check.end.is_at(known.at)) return found;

  spdlog::error("the audit log {} was changed while the server was stopped: run `trias audit verify`",
                folder.native());
  if (is_past_head && check.end.segment == last) found.end = check.end;
  if (is_past_head || known.occasion == Occasion::head)
    found.end.next_sequence += most_records_after(found.end, folder);
  return found;
}

}  // namespace trias::audit
