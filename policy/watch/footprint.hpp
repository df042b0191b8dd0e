// What the audit is to know of a statement.
#pragma once

#include "policy/catalog/references.hpp"
#include "policy/rewrite/uses.hpp"
#include "policy/rewrite/viewer.hpp"
#include "policy/watch/watchlist.hpp"

namespace trias::policy {

struct Footprint {
  NameSet columns;  // each as table.column
  NameSet masked;
  NameSet hidden;
  NameSet decrypted;
  NameSet policy_rules;  // each as its path in the policy's file

  // Audit rules, by their numbers.
  std::set<std::size_t> certain;   // fire whenever it runs
  std::set<std::size_t> possible;  // fire if the engine says so
  bool is_opaque = false;          // it runs code that could reach any table
  bool may_write = false;          // through stored code
};

// One place where a statement uses a relation, and what is known of that relation.
struct Encounter {
  Use use;
  const Relation* guarded = nullptr;
  const WatchedRelation* watched = nullptr;
  NameSet read;  // its columns
  NameSet assigned;

  const Relation* known() const { return guarded != nullptr ? guarded : watched; }
};

// Either of `viewer` and `list` may be null.
std::vector<Encounter> find_encounters(Node statement, const Viewer* viewer, const Watchlist* list,
                                       const Schemas& schemas);

void note_columns(const std::vector<Encounter>& encounters, const Viewer* viewer, Footprint& footprint);

}  // namespace trias::policy
