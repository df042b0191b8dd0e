// Fills the shadows and keeps them close behind their tables.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "policy/sql/quote.hpp"
#include "proxy/convert/courtesy.hpp"
#include "proxy/convert/work.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint64_t few_entries = 100;
constexpr std::uint64_t most_batch_pages = 4096;
constexpr auto batch_time = 200ms;  // a client's DDL may wait for a batch

// After a crash, this waits out the statement that the earlier process left running.
constexpr std::string_view take_turn = "LOCK TABLE trias_private.convert_leaves IN EXCLUSIVE MODE";

}  // namespace

void Conversion::Work::catch_up(const Progress& progress) {
  if (!is_online()) return refuse_obstacles();
  convert::with_settings(connection_, convert::courteous_settings(), [&] {
    std::uint64_t replayed_before = UINT64_MAX;
    while (true) {
      const Round round = visit_leaves(progress);
      // Once a round gains nothing on the writers, neither will the next.
      if (round.only_replayed && (round.replayed <= few_entries || round.replayed >= replayed_before)) return;
      replayed_before = round.only_replayed ? round.replayed : UINT64_MAX;
    }
  });
}

Conversion::Work::Round Conversion::Work::visit_leaves(const Progress& progress) {
  refuse_obstacles();
  std::vector<Leaf> leaves = survey();
  const auto report = [&] {
    convert::Pages all;
    for (const Leaf& leaf : leaves) all = {all.begin + leaf.uncopied.begin, all.end + leaf.uncopied.end};
    if (progress) progress(all.begin, all.end);
  };
  Round round;
  try {
    if (std::ranges::any_of(leaves, [](const Leaf& leaf) { return leaf.shadow != Leaf::Shadow::intact; })) {
      start_shadows();
      return {.only_replayed = false};
    }
    for (Leaf& leaf : leaves) {
      for (bool more = true; more; report()) more = advance(leaf, round);
    }
  } catch (const EngineError& error) {
    const bool moved =
        convert::names_nothing(error) && !std::ranges::equal(leaves, survey(), {}, &Leaf::name, &Leaf::name);
    if (!convert::gave_way(error) && !moved) throw;
    report();
    std::this_thread::sleep_for(200ms);
    round.only_replayed = false;
  }
  return round;
}

// Each leaf has transactions of its own, so that clients never wait for more than one.
void Conversion::Work::start_shadows() {
  for (const Leaf& leaf : survey()) {
    if (leaf.shadow == Leaf::Shadow::stale)
      connection_.run(fmt::format("{}; SELECT trias_private.convert_drop_leaf({})", take_turn, leaf.oid));
  }
  for (const Leaf& leaf : survey()) {
    if (leaf.shadow != Leaf::Shadow::none) continue;
    connection_.run(
        fmt::format("{0}; SELECT trias_private.convert_start_leaf({1}) FROM pg_class "
                    "WHERE oid = {1} AND oid NOT IN (SELECT relid FROM trias_private.convert_leaves)",
                    take_turn, leaf.oid));
  }
}

// Replays the log and copies a batch under one snapshot. Returns whether pages remain.
bool Conversion::Work::advance(Leaf& leaf, Round& round) {
  const std::string begin =
      fmt::format("BEGIN ISOLATION LEVEL REPEATABLE READ; {}; LOCK TABLE ONLY {} IN ACCESS SHARE MODE",
                  take_turn, leaf.name);
  convert::Pages batch;
  std::vector<Twin> twins;
  std::uint64_t replayed = 0;
  bool intact = false;
  convert::in_transaction(connection_, begin, [&] {
    const auto state = connection_.query(
        "SELECT next_page FROM trias_private.convert_leaves "
        "WHERE relid = $1 AND signature = trias_private.convert_signature(relid)",
        {leaf.oid});
    intact = !state.empty();
    if (!intact) return;
    batch.begin = std::stoull(state[0][0]);
    batch.end = std::min(batch.begin + batch_pages_, leaf.uncopied.end);
    twins = missing_twins(leaf);
    convert::Transfer transfer(connection_, changes_, leaf.oid);
    replayed = transfer.replay({batch.begin, leaf.uncopied.end});
    if (batch.begin == batch.end) return;
    const auto start = Clock::now();
    transfer.copy(batch);
    batch_pages_ = std::clamp<std::uint64_t>(
        Clock::now() - start < batch_time ? batch_pages_ * 2 : batch_pages_ / 2, 1, most_batch_pages);
    connection_.query("UPDATE trias_private.convert_leaves SET next_page = $2 WHERE relid = $1",
                      {leaf.oid, std::to_string(batch.end)});
  });
  if (!intact || batch.begin != batch.end || !twins.empty()) round.only_replayed = false;
  if (!intact) return false;
  leaf.uncopied.begin = batch.end;
  round.replayed += replayed;
  if (replayed > 0) vacuum_log(leaf);
  if (batch.end < leaf.uncopied.end) return true;
  // Fills the visibility map, so that index-only scans stay so, and counts the rows.
  if (batch.begin != batch.end) connection_.run("VACUUM trias_private.convert_shadow_" + leaf.oid);
  // The shadow now matches the snapshot in which these indexes were seen, so the unique ones can be built.
  for (const Twin& twin : twins) {
    connection_.run(fmt::format("{}; SET LOCAL default_tablespace = {}; {}", take_turn,
                                policy::quote_literal(twin.tablespace), twin.definition));
  }
  return false;
}

// The cut-over reads the whole log, so it must stay short. Shortening it can take seconds under writers.
void Conversion::Work::vacuum_log(const Leaf& leaf) {
  const std::string log = "trias_private.convert_log_" + leaf.oid;
  const bool is_long = connection_.query("SELECT pg_relation_size($1) > 8 << 20", {log})[0][0] == "t";
  connection_.run(fmt::format("VACUUM (TRUNCATE {}) {}", is_long, log));
}

}  // namespace trias::proxy
