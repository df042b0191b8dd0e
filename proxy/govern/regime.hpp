// What sessions decide under. Every value here is replaced whole, never changed.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "policy/catalog/catalog.hpp"
#include "proxy/audit/rulebook.hpp"
#include "proxy/control/store.hpp"

namespace trias::proxy {

// One version of the policy.
struct Law {
  std::int64_t version = 0;
  std::shared_ptr<const policy::Policy> policy;
  policy::NameSet protected_databases;
  std::set<CodeApproval> approvals;
};

// DDL that has run but may not have committed. Until it has, only its own session knows what these names
// mean.
struct Flux {
  // A transaction that has used protected tables may have locks for which the change is waiting.
  enum class Holds : std::uint8_t { everyone, newcomers };
  Holds holds = Holds::everyone;
  std::uint64_t serial = 0;
  policy::NameSet names;
  std::shared_ptr<const policy::Catalog> outcome;
};

// The law as it bears on one database.
struct Regime {
  std::uint64_t serial = 0;
  std::shared_ptr<const Law> law;
  std::shared_ptr<const policy::Catalog> catalog;  // null if the law protects nothing here
  std::map<std::int32_t, Flux> flux;               // by the engine's process id
  std::string failure;                             // why the law can't be confirmed to hold, if it can't

  std::shared_ptr<const Rulebook> rules;
  bool is_watched = false;                             // a rule names a table here
  std::shared_ptr<const policy::Watchlist> watchlist;  // null until it is read for these rules
  std::uint64_t watch_doubted = 0;                     // the serial of the last change that may bear on it
  std::uint64_t watch_read = 0;                        // and the one under which it was read

  bool doubts_watchlist() const { return is_watched && (!watchlist || watch_doubted > watch_read); }
};

}  // namespace trias::proxy
