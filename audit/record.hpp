// What the audit says of one event. A list is names, each followed by a NUL. Text need not be valid UTF-8.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace trias::audit {

enum class Outcome : std::uint8_t { ok, denied, error, unknown };

// What became of a statement's transaction. `none` is for an event that has no transaction.
enum class Fate : std::uint8_t { none, unknown, committed, rolled_back, prepared };

inline constexpr std::size_t max_values_bytes = 80 << 10;

// What someone set out to do. It holds no password or key, and values only sealed.
struct Intent {
  std::string_view user;
  std::string_view end_user;
  std::string_view client;  // address:port
  std::string_view application;
  std::string_view database;
  std::string_view action;     // "select", "create table", "login", "policy apply", ...
  std::string_view objects;    // a list of tables, as schema.table where that is known, or of accounts
  std::string_view statement;  // its shape, without literals
  std::int64_t policy_version = 0;

  // Lists of table.column.
  std::string_view columns;
  std::string_view masked;
  std::string_view hidden;
  std::string_view decrypted;

  std::string_view policy_rules;  // a list of the policy's rules that decided
  std::string_view values;        // sealed bytes, at most max_values_bytes
  bool has_transaction = false;   // its Fate is unknown, not none, until it is told
};

struct Result {
  Outcome outcome = Outcome::unknown;
  std::string_view sqlstate;
  std::string_view reason;  // only Trias's own words: the engine's may hold values
  std::int64_t rows = -1;   // -1: no count
  std::chrono::microseconds duration{0};
  std::string_view audit_rules;  // a list of those that fired
  Fate transaction = Fate::unknown;
  // It was begun only because a fine-grained rule might fire, and none did. Nobody is shown it.
  bool is_dismissed = false;
};

}  // namespace trias::audit
