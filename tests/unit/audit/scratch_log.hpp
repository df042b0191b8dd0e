#pragma once

#include <doctest/doctest.h>

#include <atomic>

#include "audit/search/json.hpp"
#include "audit/search/search.hpp"
#include "audit/verify/verify.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace trias::audit {

using Sequences = std::vector<std::uint64_t>;

// A log in a folder of its own, with a clock that moves only when it is told to.
struct ScratchLog {
  static constexpr Time second = 1'000'000;
  static constexpr Time start = 1'800'000'000 * second;  // 2027-01-15T08:00:00Z

  explicit ScratchLog(LogSettings given = {}) : settings(std::move(given)) {
    settings.clock = [this] { return now.load(); };
    open(Start::create);
  }

  Log* operator->() { return &log.value(); }
  void open(Start how = Start::resume) { log.emplace(folder, seed, how, settings); }
  void close() { log.reset(); }

  // Leaves the files as kill -9 would, with `head` as the last that was written.
  void crash(const std::string& head) {
    log->next_sequence();
    const std::string name = segment(segments_in(folder).back());
    const std::string written = files.read(name);
    close();
    files.write(name, written);
    files.write("audit.head", head);
  }

  void add(int count) {
    for (int i = 0; i < count; ++i) {
      const auto sequence =
          log->begin({.user = i % 2 == 0 ? "ada" : "bob", .action = "select", .statement = "SELECT ?"});
      log->finish(sequence, {.outcome = Outcome::ok, .rows = i});
    }
  }

  Sequences search(std::string_view query = "") {
    Sequences found;
    warnings = log->search({Query::parse(query, now), [&](const Record& record) {
                              found.push_back(record.sequence);
                              return true;
                            }});
    return found;
  }

  // Through the log if it is open.
  Verification verify(const std::optional<Checkpoint>& kept = {}) {
    return log ? log->verify(kept) : verify_folder(folder, key.public_key(), Ending::head, kept);
  }
  std::string faults() {
    std::string text;
    for (const Fault& fault : verify().faults)
      text += std::to_string(fault.record) + ": " + fault.text + "\n";
    return text;
  }

  static std::string segment(std::uint64_t number) { return segment_path("audit", number); }

  const std::string seed = std::string(32, 's');
  const crypto::SigningKey key{seed};
  const ScratchFolder files;
  const std::filesystem::path folder = files / "audit";
  std::atomic<Time> now = start;
  LogSettings settings;
  std::vector<std::string> warnings;
  std::optional<Log> log;
};

}  // namespace trias::audit
