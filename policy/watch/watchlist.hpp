// The audit rules that name tables, bound to one database: every way by which a statement can reach them.
#pragma once

#include <functional>

#include "policy/catalog/catalog.hpp"
#include "policy/watch/condition.hpp"

namespace trias::policy {

inline constexpr std::string_view fired_sqlstate = "TA000";  // of the notice that a fine-grained rule raises
inline constexpr std::string_view watch_trigger_prefix = "trias_audit_";

struct WatchRule {
  std::size_t number = 0;  // among all the audit rules
  std::string token;       // by which the engine says that it has fired
  ObjectName table;
  std::function<bool(std::string_view)> covers_user;
  std::function<bool(std::string_view)> covers_action;
  NameSet columns;
  Condition condition{{}};
  std::string digest;  // of the condition, if there is one

  bool is_fine_grained() const { return !columns.empty() || !digest.empty(); }
};

struct Watch {
  WatchRule rule;
  bool exists = false;
  bool needs_approval = false;
  // Why the engine can't be asked which rows match. The rule then fires without asking.
  std::string fault;
  std::string check;  // a query that parses if the condition suits the columns' types
  bool has_triggers = false;
};

// How a relation shows a watched table.
struct Source {
  std::size_t watch = 0;
  std::map<std::string, std::string, std::less<>> passes;  // the table's columns, to its own names for them
  NameSet computes_on;                                     // those that it uses in other ways
  bool is_part = false;                                    // it is the table, or a partition or child of it
};

struct WatchedRelation : Relation {
  std::vector<Source> sources;
  bool is_partition = false;
  NameSet triggers;  // Trias's own, if they are enabled
};

// What stored code may do to a watched table: an index into Watchlist::watches, and an action.
using Reach = std::set<std::pair<std::size_t, std::string>>;

struct Watchlist {
  std::vector<Watch> watches;
  std::string fingerprint;
  std::multimap<std::string, WatchedRelation, std::less<>> relations;
  NameSet ambiguous;
  std::map<std::string, Reach, std::less<>> on_use;  // by the name of a routine, or of a view that calls one
  std::map<std::string, Reach, std::less<>>
      on_write;     // by the name of a table, through triggers and cascades
  NameSet dynamic;  // routines that may build their SQL, and views of them

  // For the text of a routine or a DO block.
  Reach reach_of(std::string_view code) const;
};

// Queries for the control role. The first gives what bind_watchlist reads.
std::string watchlist_query(const std::vector<WatchRule>& rules);
std::string watch_fingerprint_query(const std::vector<WatchRule>& rules);

struct WatchBinding {
  const std::vector<WatchRule>& rules;
  const Catalog* catalog;  // null in a database that has no protected tables
  // Gives the engine's complaint about a Watch::check, or nothing.
  std::function<std::string(const std::string&)> find_fault;
};

std::shared_ptr<const Watchlist> bind_watchlist(const WatchBinding& binding, std::string_view description);

}  // namespace trias::policy
