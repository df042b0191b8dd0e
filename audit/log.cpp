#include "audit/log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "audit/fields.hpp"
#include "audit/segment.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

enum class Write : std::uint8_t { now, soon };

constexpr std::chrono::milliseconds sync_interval{50};
constexpr std::size_t max_waiting_bytes = 256 << 10;

// Lines are formatted here, before the lock is taken.
std::string& empty_scratch() {
  thread_local std::string scratch;
  scratch.clear();
  return scratch;
}

const fs::path& created(const fs::path& folder) {
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

}  // namespace

struct Log::State {
  explicit State(const fs::path& path) : folder(created(path)), folder_file(path, O_RDONLY | O_DIRECTORY) {
    folder_file.lock();
    const LogEnd end = find_end(folder);
    segment = end.segment;
    next_sequence = first_unwritten = end.next_sequence;
    syncer = std::jthread([this](const std::stop_token& stop) { keep_syncing(stop); });
  }

  std::uint64_t add_event(std::string_view fields, Write when) {
    const std::lock_guard lock(mutex);
    const std::size_t size_before = waiting.size();
    add_line(next_sequence++, fields);
    if (when == Write::now || failing || waiting.size() > max_waiting_bytes) {
      try {
        write_waiting();
      } catch (const WriteError&) {
        waiting.resize(size_before);  // the caller refuses, so the event never happens
        --next_sequence;
        throw;
      }
    }
    return next_sequence - 1;
  }

  // While writes fail no event begins, so the outcomes that pile up are only those of events already open.
  void add_outcome(std::uint64_t sequence, std::string_view fields, Write when) {
    const std::lock_guard lock(mutex);
    add_line(sequence, fields);
    if (when == Write::now && !failing) try_write_waiting();
  }

  void add_line(std::uint64_t sequence, std::string_view fields) {
    const fmt::format_int digits(sequence);
    waiting.append(R"({"seq":)").append(digits.data(), digits.size()).append(fields).append("}\n");
  }

  void write_waiting() {
    if (waiting.empty()) return;
    try {
      if (!segment.file || segment.file->size() >= segment_bytes) {
        segment = create_segment(folder, segment.number + 1, first_unwritten);
      }
      segment.file->append(waiting);
    } catch (const WriteError& error) {
      if (!std::exchange(failing, true)) spdlog::error("{}", error.what());
      throw;
    }
    if (std::exchange(failing, false)) spdlog::info("the audit log is being written again");
    waiting.clear();
    first_unwritten = next_sequence;
    if (unsynced.empty() || unsynced.back().number != segment.number) unsynced.push_back(segment);
  }

  void try_write_waiting() {
    try {
      write_waiting();
    } catch (const WriteError&) {  // `failing` is set, so the next event to begin is refused
    }
  }

  void keep_syncing(const std::stop_token& stop) {
    std::condition_variable_any pause;
    std::unique_lock lock(mutex);
    for (bool last = false; !last;) {
      pause.wait_for(lock, stop, sync_interval, [] { return false; });
      last = stop.stop_requested();
      try_write_waiting();
      const std::vector<Segment> written = std::exchange(unsynced, {});
      lock.unlock();
      const bool synced = sync(written);
      lock.lock();
      if (synced) continue;
      // The file is gone, or the kernel may have dropped its pages, so nothing more goes into it.
      segment.file.reset();
      failing = true;
    }
  }

  bool sync(const std::vector<Segment>& written) {
    try {
      for (const Segment& each : written) {
        each.file->sync();
        if (each.number != last_listed) folder_file.sync();
        last_listed = each.number;
      }
      return true;
    } catch (const WriteError& error) {
      spdlog::error("{}", error.what());
      return false;
    }
  }

  const fs::path folder;
  const File folder_file;
  std::uint64_t last_listed = 0;  // the newest segment whose name is on disk; the syncer's own

  std::mutex mutex;
  Segment segment;
  std::vector<Segment> unsynced;
  std::string waiting;  // whole lines, not yet written
  std::uint64_t next_sequence = 1;
  std::uint64_t first_unwritten = 1;
  bool failing = false;

  std::jthread syncer;  // last, so that it stops first
};

Log::Log(const fs::path& folder) : state_(std::make_unique<State>(folder)) {}

Log::~Log() = default;

std::uint64_t Log::begin(const Intent& intent, Room) {
  std::string& fields = empty_scratch();
  append_intent(fields, intent);
  return state_->add_event(fields, Write::now);
}

void Log::finish(std::uint64_t sequence, const Result& result) {
  std::string& fields = empty_scratch();
  append_result(fields, result);
  state_->add_outcome(sequence, fields, Write::now);
}

std::uint64_t Log::record(const Intent& intent, const Result& result, Room) {
  std::string& fields = empty_scratch();
  append_intent(fields, intent);
  append_result(fields, result);
  return state_->add_event(fields, Write::now);
}

}  // namespace trias::audit
