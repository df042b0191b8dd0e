#include "audit/log.hpp"

#include <fcntl.h>

#include "audit/format/segment.hpp"
#include "audit/search/json.hpp"
#include "audit/search/search.hpp"
#include "audit/snapshot.hpp"
#include "audit/verify/verify.hpp"
#include "audit/write/upkeep.hpp"
#include "crypto/primitives.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

fs::path created(const fs::path& folder) {
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

}  // namespace

struct Log::State {
  State(const fs::path& path, std::string_view seed, Start start, LogSettings given)
      : folder(created(path)),
        folder_file(path, O_RDONLY | O_DIRECTORY),
        key(seed),
        settings(std::move(given)),
        resumption(take_over(start)),
        writer(folder, key, settings, resumption),
        indexes(folder, crypto::hmac_sha256(seed, "index")),
        upkeep(folder, key.public_key(), settings, writer, indexes) {}

  Resumption take_over(Start start) const {
    folder_file.lock();
    if (start == Start::resume) return resume(folder, key.public_key());
    if (!segments_in(folder).empty())
      throw WriteError("there is an audit log in " + folder.native() + " already");
    return {};
  }

  const fs::path folder;
  const File folder_file;
  const crypto::SigningKey key;
  const LogSettings settings;
  const Resumption resumption;
  Writer writer;
  Indexes indexes;
  Upkeep upkeep;
};

Log::Log(const fs::path& folder, std::string_view seed, Start start, LogSettings settings)
    : state_(std::make_unique<State>(folder, seed, start, std::move(settings))) {
  if (state_->resumption.crash.empty()) return;
  try {
    record({.client = "host", .action = "audit recovery", .statement = state_->resumption.crash},
           {.outcome = Outcome::ok}, Room::reserve);
  } catch (const WriteError&) {
    // The server must start all the same, and serve once there is room.
  }
}

Log::~Log() = default;

std::uint64_t Log::begin(const Intent& intent, Room room) {
  return state_->writer.add_event(intent, nullptr, room);
}

std::uint64_t Log::record(const Intent& intent, const Result& result, Room room) {
  return state_->writer.add_event(intent, &result, room);
}

void Log::finish(std::uint64_t sequence, const Result& result) {
  state_->writer.add_outcome(sequence, result);
}

void Log::settle(std::uint64_t sequence, Fate fate) { state_->writer.add_fate(sequence, fate); }

void Log::when_synced(std::function<void(bool)> done) { state_->writer.when_synced(std::move(done)); }

void Log::sync() { await_sync(state_->writer); }

std::optional<Log::Found> Log::find(std::uint64_t sequence) {
  std::optional<Found> found;
  search({.query = Query().within({{sequence, sequence}}), .visit = [&](const Record& record) {
            found = {to_json(record), std::string(record.intent.values)};
            return false;
          }});
  return found;
}

std::vector<std::string> Log::search(const Search& search) {
  return run_search(search, state_->indexes, state_->writer.end().at);
}

std::uint64_t Log::next_sequence() { return state_->writer.end().at.next_sequence; }

bool Log::can_write() { return state_->writer.can_write(); }

Snapshot Log::snapshot() {
  const auto held = state_->upkeep.hold_segments();
  const Checkpoint end = checkpoint();
  Snapshot snapshot{.head = end.json() + "\n"};
  for (const std::uint64_t number : segments_in(state_->folder)) {
    if (number > end.at.segment) break;
    const fs::path path = segment_path(state_->folder, number);
    auto file = std::make_unique<File>(path, O_RDONLY);
    const bool may_grow = number == end.at.segment && !SegmentReader(*file).is_packed();
    const std::uint64_t size = std::min(file->size(), may_grow ? end.at.offset : no_limit);
    snapshot.segments.push_back({path.filename(), std::move(file), size});
  }
  return snapshot;
}

Verification Log::verify(const std::optional<Checkpoint>& kept) {
  const auto held = state_->upkeep.hold_segments();
  return verify_up_to(state_->writer.end(), state_->folder, state_->key.public_key(), kept);
}

Checkpoint Log::checkpoint() {
  Checkpoint end = state_->writer.end();
  sync();
  end.sign(state_->key);
  return end;
}

const crypto::SigningKey& Log::signing_key() const { return state_->key; }

void Log::rotate() {
  state_->writer.rotate();
  state_->upkeep.run();
}

}  // namespace trias::audit
