// A row of the subquery that stands in for a relation is an anonymous record. Where the engine opens the
// relation's columns, these give such a row the relation's own type back.
#pragma once

#include <map>
#include <string>

#include "policy/catalog/references.hpp"

namespace trias::policy {

struct Rewrite;

struct WholeRow {
  Reference reference;  // t, t.* or t.f
  const Relation* relation = nullptr;
  bool names_result = false;  // it is all of an item in a select list that has no AS
  bool is_cast = false;

  // `record` is the row as its subject reads it.
  std::string typed(std::string_view record) const;
};

// By token. Leaves out a row whose type makes no difference, and one that lacks a hidden column.
std::map<std::size_t, WholeRow> find_whole_rows(const Rewrite& rewrite, Node statement);

}  // namespace trias::policy
