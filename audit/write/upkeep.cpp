#include "audit/write/upkeep.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <future>

#include "audit/verify/segment_check.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto pause = 1s;
constexpr auto longest_pause = 60s;

std::uint64_t bytes_of(const fs::path& folder, std::uint64_t number) {
  std::uint64_t total = 0;
  for (const fs::path& path : {segment_path(folder, number), index_path(folder, number)}) {
    std::error_code error;
    const std::uint64_t size = fs::file_size(path, error);
    if (!error) total += size;
  }
  return total;
}

// What fails is tried again in the next round.
void try_to(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    spdlog::warn("{}", error.what());
  }
}

}  // namespace

void await_sync(Writer& writer) {
  const auto synced = std::make_shared<std::promise<bool>>();
  std::future<bool> answer = synced->get_future();
  writer.when_synced([synced](bool is_synced) { synced->set_value(is_synced); });
  if (!answer.get()) throw WriteError("the audit log can't be synced: the server's own log gives the cause");
}

Upkeep::Upkeep(fs::path folder, std::string public_key, const LogSettings& settings, Writer& writer,
               Indexes& indexes)
    : folder_(std::move(folder)),
      public_key_(std::move(public_key)),
      settings_(settings),
      writer_(writer),
      indexes_(indexes),
      thread_([this](const std::stop_token& stop) { keep_running(stop); }) {}

void Upkeep::keep_running(const std::stop_token& stop) {
  std::mutex unused;
  std::unique_lock lock(unused);
  std::condition_variable_any sleeper;
  Position seen;
  auto next_round = std::chrono::steady_clock::now();
  while (!sleeper.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) {
    const Position end = writer_.end().at;
    if (end.segment != seen.segment || std::chrono::steady_clock::now() >= next_round) {
      try_to([&] { run(stop); });
      next_round = std::chrono::steady_clock::now() + longest_pause;
    }
    // So that a search has little to catch up on. Damage hides what follows it, so new records go elsewhere.
    if (!end.is_at(seen))
      try_to([&] {
        if (!indexes_.catch_up(end)) writer_.rotate();
      });
    seen = end;
  }
}

void Upkeep::run(const std::stop_token& stop) {
  const std::lock_guard lock(running_);
  const Checkpoint end = writer_.end();
  for (const std::uint64_t number : segments_in(folder_)) {
    if (number >= end.segment || stop.stop_requested()) break;
    try_to([&] {
      compress(number);
      indexes_.open(number, end.at)->summary();
    });
  }
  if (!stop.stop_requested()) apply_retention(end);
}

// A damaged segment is evidence, and stays as it is.
void Upkeep::compress(std::uint64_t number) {
  const fs::path path = segment_path(folder_, number);
  const File file(path, O_RDONLY);
  if (SegmentReader(file).is_packed()) return;
  const std::string identity = file.identity();
  if (damaged_.contains(number) && damaged_[number] == identity) return;
  const SegmentCheck check = check_segment(folder_, number, public_key_);
  const std::optional<Checkpoint> next = read_opening(folder_, number + 1, public_key_);
  if (!check.fault && (!next || next->at.is_at(check.end))) return pack_segment(path);
  damaged_[number] = identity;
  spdlog::error("the audit log {} is damaged: run `trias audit verify`", path.native());
}

// Anyone who can write the files can set their times and sizes, and must not get records removed in that way.
// So a segment's age, and a bound on its size, come from the signed opening of the next.
std::optional<Checkpoint> Upkeep::first_to_keep(const std::vector<std::uint64_t>& numbers,
                                                const Checkpoint& end) const {
  const auto bytes_before = [&](const Checkpoint& opening) {
    return std::min(bytes_of(folder_, opening.at.segment), 2 * opening.at.offset);
  };
  std::vector<std::pair<Checkpoint, std::uint64_t>> openings;
  std::uint64_t total = end.at.offset;
  for (const std::uint64_t number : numbers) {
    const std::optional<Checkpoint> opening = read_opening(folder_, number, public_key_);
    if (opening && number != numbers.front())
      total += openings.emplace_back(*opening, bytes_before(*opening)).second;
  }
  const Time oldest = end.time - std::chrono::microseconds(24h).count() * settings_.keep_days;
  std::optional<Checkpoint> first;
  for (const auto& [opening, bytes] : openings) {
    const bool is_too_much = settings_.keep_bytes > 0 && total > settings_.keep_bytes;
    if (!is_too_much && (settings_.keep_days == 0 || opening.time > oldest)) break;
    total -= bytes;
    first = opening;
  }
  return first;
}

// The note is on disk before anything is removed, and the oldest goes first, so a crash leaves a sound log.
void Upkeep::apply_retention(const Checkpoint& end) {
  if (settings_.keep_days == 0 && settings_.keep_bytes == 0) return;
  std::vector<std::uint64_t> numbers = segments_in(folder_);
  std::erase_if(numbers, [&](std::uint64_t number) { return number > end.segment; });
  const std::optional<Checkpoint> first = first_to_keep(numbers, end);
  if (!first) return;
  const std::unique_lock lock(removal_);
  if (first->segment > end.first_kept.segment) {
    const std::string statement =
        fmt::format("remove the segments before {}, with the records before {}",
                    segment_path({}, first->segment).native(), first->at.next_sequence);
    const Result result{.outcome = Outcome::ok};
    writer_.add_event({.client = "host", .action = "audit retention", .statement = statement}, &result,
                      Room::reserve);
    writer_.set_first_kept({first->segment, first->at.next_sequence});
  }
  await_sync(writer_);
  for (const std::uint64_t number : numbers) {
    if (number >= first->segment) break;
    fs::remove(index_path(folder_, number));
    fs::remove(segment_path(folder_, number));
    fs::remove(segment_path(folder_, number).replace_extension(".torn"));
    sync_folder(folder_);
  }
}

}  // namespace trias::audit
