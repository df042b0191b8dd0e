#include "proxy/govern/maintenance.hpp"

#include <fmt/format.h>

#include <thread>

#include "crypto/primitives.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

std::string array_of(const Backends& backends) { return fmt::format("{{{}}}", fmt::join(backends, ",")); }

}  // namespace

ControlConnection::Rows Maintenance::query(const std::string& sql,
                                           const std::vector<std::string>& parameters) {
  const std::lock_guard lock(mutex_);
  if (!connection_ || !connection_->healthy()) connection_.emplace(engine_, engine_.database);
  return connection_->query(sql, parameters);
}

void Maintenance::disconnect() {
  const std::lock_guard lock(mutex_);
  connection_.reset();
}

bool Maintenance::has_database(const std::string& name) {
  return !query("SELECT 1 FROM pg_database WHERE datname = $1", {name}).empty();
}

std::string Maintenance::convert(std::string_view text, const std::string& from, const std::string& to) {
  const auto rows =
      query("SELECT translate(encode(convert(decode($1, 'base64'), $2, $3), 'base64'), chr(10), '')",
            {crypto::to_base64(text), from, to});
  return crypto::from_base64(rows.at(0).at(0)).value();
}

void Maintenance::cancel(const Backends& backends) {
  if (!backends.empty())
    query("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = ANY ($1)", {array_of(backends)});
}

void Maintenance::terminate(const Backends& backends) {
  if (backends.empty()) return;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (!query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = ANY ($1)",
                {array_of(backends)})
              .empty()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw EngineError("55006", "a session of the engine would not end");
    std::this_thread::sleep_for(2ms);
  }
}

}  // namespace trias::proxy
