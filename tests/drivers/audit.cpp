// Fills a stopped server's audit log with a month of made-up work, and prints the mean time that a record
// took. Usage: audit_driver DIR RECORDS
#include <fmt/format.h>

#include <atomic>
#include <random>
#include <utility>

#include "audit/format/terms.hpp"
#include "proxy/cli/server.hpp"

namespace trias::audit {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int user_count = 1'000;
constexpr int table_count = 1'000;
constexpr int shapes_per_table = 5;
constexpr int connection_count = 32;
constexpr int statements_per_connection = 200;
constexpr Time month = std::chrono::microseconds(30 * 24h).count();

struct Shape {
  std::string action, objects, statement, columns, masked, rules;
};

Shape shape_of(int table, int variant) {
  const std::string name = fmt::format("table_{}", table);
  std::vector<std::string> columns{"id",         "name",   "salary",     "created_at",
                                   "updated_at", "status", "customer_id"};
  columns.resize(3 + variant % 5);
  columns.push_back(fmt::format("field_{}", variant));
  Shape shape{variant < 4 ? "select" : "update", "public." + name + '\0'};
  shape.statement =
      variant < 4
          ? fmt::format("SELECT {} FROM {} WHERE id = ? AND status <> ? ORDER BY created_at DESC LIMIT ?",
                        fmt::join(columns, ", "), name)
          : fmt::format("UPDATE {} SET {} = ? WHERE id = ?", name, fmt::join(columns, " = ?, "));
  for (const std::string& column : columns) shape.columns += fmt::format("public.{}.{}", name, column) + '\0';
  shape.masked = fmt::format("public.{}.salary", name) + '\0';
  shape.rules = fmt::format("tables.public.{}.columns.salary.mask", name) + '\0';
  return shape;
}

struct Connection {
  std::string user, client;
  std::uint64_t running = 0;
  std::uint64_t uncommitted = 0;
  bool is_writing = false;
};

class Workload {
 public:
  explicit Workload(Log& log) : log_(log), connections_(connection_count) {
    for (int number = 0; number < table_count * shapes_per_table; ++number) {
      shapes_.push_back(shape_of(number / shapes_per_table, number % shapes_per_table));
    }
  }

  void add_record() {
    Connection& connection = connections_[below(connection_count)];
    finish(connection);
    if (connection.client.empty() || below(statements_per_connection) == 0) {
      connection.client = fmt::format("10.0.0.{}:{}", below(50), 32'768 + below(28'000));
    }
    // A new user each time, so that no user's records lie together: the worst case for a search.
    connection.user = fmt::format("user_{}", below(user_count));
    const Shape& shape = shapes_[below(shapes_.size())];
    connection.is_writing = shape.action == "update";
    connection.running = log_.begin({.user = connection.user,
                                     .client = connection.client,
                                     .application = "orders",
                                     .database = "trias",
                                     .action = shape.action,
                                     .objects = shape.objects,
                                     .statement = shape.statement,
                                     .policy_version = 7,
                                     .columns = shape.columns,
                                     .masked = shape.masked,
                                     .policy_rules = shape.rules,
                                     .has_transaction = true});
  }

  void finish_all() {
    for (Connection& connection : connections_) finish(connection);
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  void finish(Connection& connection) {
    if (connection.uncommitted != 0) log_.settle(std::exchange(connection.uncommitted, 0), Fate::committed);
    if (connection.running == 0) return;
    if (below(1'000) == 0) {
      return log_.finish(connection.running,
                         {.outcome = Outcome::denied, .sqlstate = "42501", .transaction = Fate::rolled_back});
    }
    log_.finish(connection.running, {.outcome = Outcome::ok,
                                     .rows = static_cast<std::int64_t>(below(20)),
                                     .duration = std::chrono::microseconds(50 + below(2'000)),
                                     .transaction = connection.is_writing ? Fate::unknown : Fate::committed});
    if (connection.is_writing) connection.uncommitted = connection.running;
  }

  Log& log_;
  std::vector<Connection> connections_;
  std::vector<Shape> shapes_;
  std::mt19937_64 random_{1};
};

void fill(const proxy::ServerFolder& folder, std::int64_t records) {
  std::atomic<Time> now = system_time() - month;
  LogSettings settings = folder.read_settings().audit;
  settings.clock = [&] { return now.load(); };
  Log log(folder.audit(), proxy::audit_seed(proxy::Secrets(folder.root_key())), Start::resume, settings);
  Workload workload(log);
  std::mt19937_64 random(2);
  const auto start = Clock::now();
  for (std::int64_t count = 0; count < records; ++count) {
    now += static_cast<Time>(random() % (2 * month / records));
    workload.add_record();
  }
  workload.finish_all();
  fmt::print("{:.2f}\n", std::chrono::duration<double, std::micro>(Clock::now() - start).count() / records);
  log.rotate();
}

}  // namespace
}  // namespace trias::audit

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("usage: audit_driver DIR RECORDS");
    trias::audit::fill({argv[1]}, std::stoll(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
