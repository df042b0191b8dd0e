#include "proxy/convert/courtesy.hpp"

#include <fmt/format.h>

#include <chrono>
#include <thread>

#include "policy/sql/quote.hpp"

namespace trias::proxy::convert {
namespace {

using namespace std::chrono_literals;

// Cleaning up must not hide the error that made it necessary. An aborted transaction and a lost connection,
// which refuse it, clean up by themselves.
void run_then_clean(ControlConnection& connection, const std::function<void()>& work,
                    const std::string& after_success, const std::string& after_failure) {
  try {
    work();
  } catch (...) {
    try {
      connection.run(after_failure);
    } catch (const EngineError&) {
    }
    throw;
  }
  connection.run(after_success);
}

}  // namespace

const Settings& courteous_settings() {
  static const Settings settings{{"lock_timeout", "200ms"},
                                 {"deadlock_timeout", "10ms"},
                                 {"log_lock_waits", "off"},
                                 {"jit", "off"},
                                 {"max_parallel_workers_per_gather", "0"},
                                 {"max_parallel_maintenance_workers", "0"},
                                 {"default_tablespace", ""},
                                 {"log_min_messages", "panic"},
                                 {"log_parameter_max_length", "0"}};
  return settings;
}

void with_settings(ControlConnection& connection, const Settings& settings,
                   const std::function<void()>& work) {
  const bool local = connection.in_transaction();
  const auto set = [&](const std::string& name, const std::string& value) {
    const bool is_superusers = name == "deadlock_timeout" || name.starts_with("log_");
    return fmt::format("current_setting('{0}'), CASE WHEN {3} THEN set_config('{0}', {1}, {2}) END", name,
                       policy::quote_literal(value), local,
                       is_superusers ? "current_setting('is_superuser')::boolean" : "true");
  };
  std::vector<std::string> calls;
  for (const auto& [name, value] : settings) calls.push_back(set(name, value));
  const std::vector<std::string> earlier =
      connection.run(fmt::format("SELECT {}", fmt::join(calls, ", "))).at(0);
  for (std::size_t index = 0; index < settings.size(); ++index)
    calls[index] = set(settings[index].first, earlier.at(2 * index));
  const std::string restore = fmt::format("SELECT {}", fmt::join(calls, ", "));
  run_then_clean(connection, work, restore, restore);
}

void in_transaction(ControlConnection& connection, const std::string& begin,
                    const std::function<void()>& work) {
  run_then_clean(
      connection,
      [&] {
        connection.run(begin);
        work();
      },
      "COMMIT", "ROLLBACK");
}

void as_trial(ControlConnection& connection, const std::function<void()>& work) {
  const std::string undo = "ROLLBACK TO trial; RELEASE trial";
  connection.run("SAVEPOINT trial");
  run_then_clean(connection, work, undo, undo);
}

bool gave_way(const EngineError& error) { return error.sqlstate == "55P03" || error.sqlstate == "40P01"; }

bool names_nothing(const EngineError& error) {
  return error.sqlstate == "42P01" || error.sqlstate == "3F000";
}

void with_retries(const std::function<void()>& work) {
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (true) {
    try {
      return work();
    } catch (const EngineError& error) {
      if (!gave_way(error) || std::chrono::steady_clock::now() > deadline) throw;
    }
    std::this_thread::sleep_for(200ms);
  }
}

}  // namespace trias::proxy::convert
