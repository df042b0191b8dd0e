// The names in view at one place in a statement, as far as they bear on sealed columns.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "policy/catalog/references.hpp"
#include "policy/refusal.hpp"

namespace trias::policy {

// A column of VALUES or of a select list that holds only literals and parameters, which can yet be sealed.
struct Constants {
  std::vector<Node> nodes;
  bool is_used = false;  // as they stand
  bool is_sealed = false;
};

struct Field {
  std::string_view name;  // empty if only the engine knows it
  bool is_gap = false;    // any number of plain columns, of a table that the catalog doesn't have
  const Relation* relation = nullptr;
  const Column* sealed = nullptr;
  const Column* opened = nullptr;  // sealed too, but the engine has its key
  bool is_masked = false;
  bool has_origin = true;  // the engine would name its column in a RowDescription
  std::shared_ptr<Constants> constants;
  Node cast;  // through which the constants have come
};
using Fields = std::vector<Field>;

// `what` completes "can't be".
Refusal beyond_engine(const Field& field, std::string_view what);
// Both throw that for a sealed field.
void use_plainly(const Field& field, std::string_view what = "computed on");
void use_plainly(const Fields& fields, std::string_view what);

const Field* find_field(const Fields& fields, std::string_view name);
// Applies a list of column aliases.
void rename_fields(Fields& fields, const std::vector<Node>& names);

struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string_view, Fields> queries;  // of WITH
  std::multimap<std::string_view, Fields> sources;
  Fields columns;  // what * gives

  void add(const Scope& item);
  const Fields* find_query(std::string_view name) const;
  const Fields* find_source(std::string_view alias) const;
  // Throws for a whole row that has a sealed field, or a name that may or may not mean one.
  Field resolve(const Reference& reference) const;
  Fields expand(const Reference& star) const;
};

}  // namespace trias::policy
