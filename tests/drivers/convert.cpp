// Runs conversions for the tests: convert_driver URL CHANGES_JSON. Reads one command a line, and answers each
// with a line of JSON.
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <iostream>
#include <optional>

#include "proxy/convert/conversion.hpp"

namespace {

namespace json = boost::json;
using namespace trias::proxy;

// Stands in for sealing, and is its own inverse.
void flip_bits(std::string_view value, std::string& out) {
  for (const char byte : value) out += static_cast<char>(~byte);
}

std::vector<ColumnChange> read_changes(const char* text) {
  std::vector<ColumnChange> changes;
  const json::value list = json::parse(text);
  for (const json::value& change : list.as_array()) {
    changes.push_back({.table = change.at("table").to_number<std::uint32_t>(),
                       .column = change.at("column").as_string().c_str(),
                       .type = change.at("type").as_string().c_str(),
                       .convert = change.at("flip").as_bool() ? flip_bits : nullptr,
                       .declared = change.at("declared").as_string().c_str(),
                       .form = static_cast<ColumnChange::Form>(change.at("form").as_int64())});
  }
  return changes;
}

class Driver {
 public:
  Driver(const EngineAddress& engine, std::vector<ColumnChange> changes)
      : connection_(engine, engine.database), changes_(std::move(changes)) {}

  json::value answer(const std::string& command) {
    if (command == "obstacles") return obstacles();
    if (command == "catch_up") return catch_up(/*batches=*/SIZE_MAX);
    if (command == "one_batch") return catch_up(/*batches=*/1);
    if (command == "cut_over") return cut_over();
    if (command == "purge") {
      purge_old_values(connection_);
    } else if (command == "rehearse") {
      rehearse(connection_, changes_);
    } else if (command == "discard") {
      Conversion::discard(connection_);
    } else {
      connection_.run(command);
    }
    return nullptr;
  }

 private:
  struct Enough {};

  Conversion& conversion() { return conversion_ ? *conversion_ : conversion_.emplace(connection_, changes_); }

  json::array obstacles() {
    json::array found;
    for (const Obstacle& obstacle : find_obstacles(connection_, changes_))
      found.push_back(json::array{obstacle.object, obstacle.reason});
    return found;
  }

  json::array catch_up(std::size_t batches) {
    json::array reports;
    try {
      conversion().catch_up([&](std::uint64_t done, std::uint64_t total) {
        reports.push_back(json::array{done, total});
        if (reports.size() == batches) throw Enough();
      });
    } catch (const Enough&) {
    }
    return reports;
  }

  bool cut_over() {
    Conversion& work = conversion();
    connection_.run("BEGIN");
    try {
      const bool done = work.cut_over();
      connection_.run(done ? "COMMIT" : "ROLLBACK");
      return done;
    } catch (const EngineError&) {
      connection_.run("ROLLBACK");
      throw;
    }
  }

  ControlConnection connection_;
  std::vector<ColumnChange> changes_;
  std::optional<Conversion> conversion_;
};

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: convert_driver URL CHANGES_JSON");
  Driver driver(EngineAddress::from_url(arguments[1]), read_changes(arguments[2]));
  for (std::string command; std::getline(std::cin, command);) {
    json::object reply;
    try {
      json::value result = driver.answer(command);
      reply["result"] = std::move(result);
    } catch (const EngineError& error) {
      reply = {{"sqlstate", error.sqlstate}, {"message", error.what()}};
    }
    std::cout << json::serialize(reply) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
