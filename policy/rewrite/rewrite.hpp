// Rewrites a statement so that it has no way to name a value that its subject may not read.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "policy/catalog/references.hpp"
#include "policy/rewrite/uses.hpp"
#include "policy/rewrite/viewer.hpp"
#include "policy/rewrite/whole_rows.hpp"
#include "policy/sql/edits.hpp"

namespace trias::policy {

// Omitted columns are simply absent. If the engine then misses one, its error is replaced by this one.
using HiddenColumns = std::map<std::string, Refusal>;

// The state that the parts of one rewrite share. They throw a Refusal for what can't be done.
struct Rewrite {
  Rewrite(const Viewer& who, const Tokens& text, Node statement)
      : viewer(who),
        tokens(text),
        uses(find_uses(statement)),
        references(statement),
        whole_rows(find_whole_rows(*this, statement)) {}

  const Viewer& viewer;
  const Tokens& tokens;
  std::vector<Use> uses;
  References references;
  std::map<std::size_t, WholeRow> whole_rows;

  Edits edits;
  // By the token of a relation's name: a condition on its real values, which a stand-in takes from here.
  std::map<std::size_t, std::string> conditions;
  HiddenColumns hidden;
  bool depends_on_literals = false;
  bool is_explained = false;
  std::set<std::string_view> stand_ins;  // names of relations that are now names of subqueries
  std::set<std::size_t> replaced;        // column references, by token
};

void protect(Rewrite& rewrite);
// The part of that which a database with no protected tables can need.
void hide_own_objects(Rewrite& rewrite);

// Writes an ambiguous name with its schema, so that it can't come to mean another relation on the way.
void pin_schema(const Viewer& viewer, const Tokens& tokens, Node range_var, Edits& edits);

// The parts of protect().
void protect_read(Rewrite& rewrite, const Use& use, const Relation& relation);
void protect_target(Rewrite& rewrite, const Use& use, const Relation& relation);
void show_system_catalog(Rewrite& rewrite, const Use& use);
void filter_statistics(Rewrite& rewrite, const Use& use);

// What a subquery that stands in for the relation must select. Records the columns that it hides.
std::string stand_in_columns(Rewrite& rewrite, const Relation& relation, std::string_view alias,
                             std::string_view qualifier, bool whole_row);

}  // namespace trias::policy
