#include "proxy/convert/conversion.hpp"

#include <fmt/core.h>

#include <set>

#include "proxy/convert/courtesy.hpp"
#include "proxy/convert/scripts.hpp"
#include "proxy/convert/work.hpp"

namespace trias::proxy {
namespace {

void check_distinct(const std::vector<ColumnChange>& changes) {
  std::set<std::pair<std::uint32_t, std::string>> seen;
  for (const ColumnChange& change : changes) {
    if (!seen.emplace(change.table, change.column).second)
      throw EngineError("42701", fmt::format("column {} is to be converted twice", change.column));
  }
}

bool is_under_way(ControlConnection& connection, const std::string& changes) {
  return connection.run("SELECT to_regclass('trias_private.convert_job') IS NOT NULL")[0][0] == "t" &&
         !connection
              .query("SELECT FROM trias_private.convert_job WHERE format = $1 AND changes = $2",
                     {std::to_string(convert::work_format), changes})
              .empty();
}

}  // namespace

std::vector<Obstacle> find_obstacles(ControlConnection& connection,
                                     const std::vector<ColumnChange>& changes) {
  std::vector<Obstacle> obstacles;
  if (changes.empty()) return obstacles;
  convert::with_settings(connection, {{"jit", "off"}}, [&] {
    for (const auto& row : connection.query(convert::obstacles_query(), {convert::changes_json(changes)})) {
      const ColumnChange& change = changes.at(std::stoul(row[0]));
      obstacles.push_back({change.table, change.column, row[1], row[2]});
    }
  });
  return obstacles;
}

void rehearse(ControlConnection& connection, const std::vector<ColumnChange>& changes) {
  Conversion::Work(connection, changes).rehearse();
}

Conversion::Conversion(ControlConnection& connection, std::vector<ColumnChange> changes)
    : work_(std::make_unique<Work>(connection, std::move(changes))) {
  work_->resume_or_start();
}

Conversion::~Conversion() = default;

void Conversion::catch_up(const Progress& progress) { work_->catch_up(progress); }

bool Conversion::cut_over() { return work_->cut_over(); }

void Conversion::discard(ControlConnection& connection) {
  convert::with_settings(connection, convert::courteous_settings(),
                         [&] { convert::with_retries([&] { connection.run(convert::discard_script()); }); });
}

Conversion::Work::Work(ControlConnection& connection, std::vector<ColumnChange> changes)
    : connection_(connection), changes_(std::move(changes)) {
  check_distinct(changes_);
}

void Conversion::Work::resume_or_start() {
  if (is_under_way(connection_, convert::changes_json(changes_))) return;
  discard(connection_);
  convert::in_transaction(connection_, "BEGIN", [&] { install(); });
}

void Conversion::Work::install() {
  convert::with_settings(connection_, {{"check_function_bodies", "off"}},
                         [&] { connection_.run(convert::install_script()); });
  connection_.query("INSERT INTO trias_private.convert_job VALUES ($1, $2)",
                    {std::to_string(convert::work_format), convert::changes_json(changes_)});
}

bool Conversion::Work::is_online() {
  return connection_.run("SELECT trias_private.convert_is_online()")[0][0] == "t";
}

std::vector<Conversion::Work::Leaf> Conversion::Work::survey() {
  std::vector<Leaf> leaves;
  for (const auto& row : connection_.run("SELECT * FROM trias_private.convert_survey()")) {
    const auto shadow = row[2].empty()  ? Leaf::Shadow::none
                        : row[2] == "t" ? Leaf::Shadow::intact
                                        : Leaf::Shadow::stale;
    leaves.push_back({row[0], row[1], shadow, {std::stoull(row[3]), std::stoull(row[4])}});
  }
  return leaves;
}

// Also drops the twins that are no longer wanted.
std::vector<Conversion::Work::Twin> Conversion::Work::missing_twins(const Leaf& leaf) {
  std::vector<Twin> twins;
  for (const auto& row : connection_.run(fmt::format("SELECT trias_private.convert_drop_old_twins({0}); "
                                                     "SELECT trias_private.convert_tablespace(original), "
                                                     "definition FROM trias_private.convert_twins({0}) "
                                                     "WHERE twin IS NULL",
                                                     leaf.oid))) {
    twins.push_back({row[0], row[1]});
  }
  return twins;
}

ControlConnection::Rows Conversion::Work::obstacles() {
  return connection_.run("SELECT number, object, reason FROM trias_private.convert_obstacles()");
}

void Conversion::Work::refuse_obstacles() {
  if (const auto found = obstacles(); !found.empty()) {
    throw EngineError("0A000",
                      fmt::format("column {} can't be converted, because of {}: {}",
                                  changes_.at(std::stoul(found[0][0])).column, found[0][1], found[0][2]));
  }
}

}  // namespace trias::proxy
