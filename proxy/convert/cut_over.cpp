// The one moment at which clients wait.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "proxy/convert/courtesy.hpp"
#include "proxy/convert/scripts.hpp"
#include "proxy/convert/work.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A column's constant default, in the new type's binary form.
struct Constant {
  std::string table;
  std::string column;
  std::optional<std::string> value;
};

std::vector<Constant> convert_constants(ControlConnection& connection,
                                        const std::vector<ColumnChange>& changes) {
  std::vector<Constant> constants;
  for (const auto& row :
       connection.run("SELECT oid, number, relid, attnum FROM trias_private.convert_constants()")) {
    connection.query("SELECT trias_private.convert_open_default($1, 'trias_convert')", {row[0]});
    const std::optional<std::string> old = connection.query_binary("FETCH trias_convert", {}).at(0).at(0);
    connection.run("CLOSE trias_convert");
    Constant& constant = constants.emplace_back(Constant{row[2], row[3], std::nullopt});
    if (old) changes.at(std::stoul(row[1])).convert(*old, constant.value.emplace());
  }
  return constants;
}

void set_default(ControlConnection& connection, const Constant& constant) {
  const std::string call =
      fmt::format("SELECT trias_private.convert_set_default({}, {}, ", constant.table, constant.column);
  if (!constant.value) {
    connection.run(call + "'NULL')");
    return;
  }
  const std::string type = connection.query(
      "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1 AND attnum = $2",
      {constant.table, constant.column})[0][0];
  connection.query_binary(fmt::format("{}format('%L', $1::{}))", call, type), {*constant.value});
}

void take_lock(ControlConnection& connection, const std::string& statement) {
  try {
    connection.run(statement);
  } catch (const EngineError& error) {
    if (!convert::names_nothing(error)) throw;
    throw EngineError("55P03", "a relation was renamed or dropped before it could be locked");
  }
}

}  // namespace

bool Conversion::Work::cut_over() {
  if (connection_.run("SHOW transaction_isolation")[0][0] != "read committed")
    throw EngineError("25000", "a cut-over must see what is committed while it waits for its locks");
  bool ready = false;
  convert::with_settings(connection_, convert::courteous_settings(), [&] {
    lock_relations();
    const std::vector<Leaf> leaves = is_online() ? survey() : std::vector<Leaf>();
    ready = std::ranges::all_of(leaves, [&](const Leaf& leaf) { return is_ready(leaf); }) &&
            obstacles().empty() && replay_rest(leaves);
    if (ready) replace_tables();
  });
  return ready;
}

// No row is read, so it doesn't matter that the files still hold the old types.
void Conversion::Work::rehearse() {
  convert::as_trial(connection_, [&] {
    convert::with_settings(connection_, convert::courteous_settings(), [&] {
      connection_.run(convert::discard_script());
      install();
      refuse_obstacles();
      lock_relations();
      connection_.run("SELECT trias_private.convert_renew(trias_private.convert_renewals())");
    });
  });
}

// All the waits together end before a client's deadlock check, after a second, could make it the victim.
// Attempts vary in patience, and start where the last one failed, in case clients lock in that order.
void Conversion::Work::lock_relations() {
  const std::string list = "SELECT relid, polite, exclusive FROM trias_private.convert_locks()";
  connection_.run("LOCK TABLE trias_private.convert_leaves IN EXCLUSIVE MODE");
  ControlConnection::Rows locks = connection_.run(list);
  // Autovacuum gives way to these, which no reader or writer waits behind.
  for (const auto& lock : locks) take_lock(connection_, lock[1]);
  std::stable_partition(locks.begin(), locks.end(), [&](const auto& lock) { return lock[0] == contended_; });
  const auto deadline = Clock::now() + 200ms * (1 + lock_attempts_++ % 4);
  std::set<std::string> held;
  // Until the last lock is held, clients can add or rename views and partitions.
  for (;; locks = connection_.run(list)) {
    const std::size_t held_before = held.size();
    for (const auto& lock : locks) {
      if (!held.insert(lock[0] + lock[2]).second) continue;
      contended_ = lock[0];
      const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now());
      take_lock(connection_,
                fmt::format("SET LOCAL lock_timeout = {}; {}", std::max(left, 1ms).count(), lock[2]));
    }
    if (held.size() == held_before) break;
  }
  contended_.clear();
  connection_.run("SET LOCAL lock_timeout = '200ms'");
}

bool Conversion::Work::is_ready(const Leaf& leaf) {
  return leaf.shadow == Leaf::Shadow::intact && leaf.uncopied.begin == leaf.uncopied.end &&
         missing_twins(leaf).empty();
}

// Returns false rather than replay a long log.
bool Conversion::Work::replay_rest(const std::vector<Leaf>& leaves) {
  std::uint64_t allowed = most_entries_at_cut_over_;
  for (const Leaf& leaf : leaves) {
    const std::uint64_t entries = std::stoull(connection_.run(
        fmt::format("SELECT count(*) FROM (SELECT FROM trias_private.convert_log_{} LIMIT {}) entries",
                    leaf.oid, allowed + 1))[0][0]);
    if (entries > allowed) {
      // Writers that are always this far ahead can be stopped only by a longer pause.
      most_entries_at_cut_over_ *= 2;
      return false;
    }
    if (entries > 0) allowed -= convert::Transfer(connection_, changes_, leaf.oid).replay({});
  }
  return true;
}

void Conversion::Work::replace_tables() {
  const std::vector<Constant> constants = convert_constants(connection_, changes_);
  if (is_online()) {
    connection_.run("SELECT trias_private.convert_cut_over()");
  } else {
    rewrite_tables();
  }
  connection_.run("SELECT trias_private.convert_list_for_purge()");
  for (const Constant& constant : constants) set_default(connection_, constant);
  connection_.run(convert::discard_script());
}

}  // namespace trias::proxy
