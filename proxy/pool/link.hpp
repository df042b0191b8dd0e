// A connection to the engine that may pass from one session to another.
#pragma once

#include <atomic>
#include <chrono>

#include "policy/sql/mentions.hpp"
#include "proxy/engine/login.hpp"

namespace trias::proxy {

// What the engine goes by when a role logs in to a database.
struct Terms {
  std::string identity;  // the OIDs of both; empty if they are unknown
  std::string defaults;  // their settings
  bool is_open = false;  // it would let the role in, however many connections there were
  bool operator==(const Terms&) const = default;
};

// Sessions whose logins the engine couldn't tell apart: the same account, database, start-up parameters and
// terms. Only they share connections.
struct Lineage {
  Terms terms;
  std::string greeting;
  std::map<std::string, std::string> parameters;
  std::chrono::steady_clock::time_point born = std::chrono::steady_clock::now();
  std::atomic<bool> reads_sequences = false;  // one of them has named currval or lastval
};

struct Link : EngineLogin {
  std::shared_ptr<Lineage> lineage;  // null if no other session may have it
  policy::NameSet custom_settings;   // nothing makes the engine forget that one exists
  bool is_admitted = false;          // to sealed values
};

// What would be lost with a session's connection, from least to most.
enum class Tie : std::uint8_t {
  none,
  process,    // the process id that it has asked for
  sequences,  // the values of currval and lastval
  firm,
};

}  // namespace trias::proxy
