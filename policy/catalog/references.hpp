// The column references in a parse tree, without regard to scope.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "policy/catalog/catalog.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

inline constexpr std::array<std::string_view, 6> system_columns{"ctid", "tableoid", "xmin",
                                                                "xmax", "cmin",     "cmax"};

// The name by which a FROM item or a statement's target is known.
std::string_view alias_of(Node range_var);

struct Reference {
  explicit Reference(Node column_ref);

  Node node;
  std::size_t length = 0;      // of a.b.c, in names
  std::string_view name;       // the last; empty for *
  std::string_view qualifier;  // the one before it
  std::string_view schema;     // and the one before that

  bool is_star() const { return name.empty(); }
  bool may_name(std::string_view alias, std::string_view column) const {
    return name == column && (length == 1 || qualifier == alias);
  }
  // As t, t.* or t.f, which calls f(t).
  bool may_take_row(std::string_view alias, const Relation& relation) const;
};

class References {
 public:
  explicit References(Node tree);

  // For a reference that an edit adds.
  void add(std::string alias, std::string column) { added_.emplace(std::move(alias), std::move(column)); }

  const std::vector<Reference>& all() const { return all_; }
  bool joins_using(std::string_view column) const { return using_.contains(column); }
  bool may_name(std::string_view alias, std::string_view column) const;
  bool may_take_row(std::string_view alias, const Relation& relation) const;

 private:
  std::vector<Reference> all_;
  std::set<std::string_view> using_;
  std::set<std::pair<std::string, std::string>> added_;
  // One reference for each qualifier and name, so that no question costs more for a longer statement.
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> distinct_;
};

}  // namespace trias::policy
