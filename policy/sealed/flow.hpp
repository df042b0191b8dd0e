// Follows sealed values through a statement. Whatever the engine would have to open one for is refused.
#pragma once

#include "policy/sealed/inputs.hpp"

namespace trias::policy {

// Nothing if the statement has no value to seal or open. `is_unmasked` is for a view or an approved
// statement, which meets every column as it is stored. There, a column that the engine opens is cast to its
// declared type wherever it is computed on. Throws a Refusal.
std::optional<Sealing> trace_sealed_values(Rewrite& rewrite, Node statement, bool is_unmasked);

class Flow {
 public:
  Flow(Rewrite& rewrite, Sealing& sealing, bool is_unmasked)
      : rewrite_(rewrite), sealing_(sealing), inputs_(rewrite, sealing), is_unmasked_(is_unmasked) {}

  void trace(Node statement);

 private:
  // flow_statements.cpp
  Fields query(Node statement, const Scope* outer);
  void with(Node clause, Scope& scope);
  Fields select(Node statement, Scope& scope);
  Fields values(Node rows, const Scope& scope);
  Field output(Node item, const Scope& scope);
  Fields select_list(Node list, const Scope& scope);
  void order_and_group(Node statement, const Fields& outputs, const Scope& scope);
  Field output_or_value(Node item, const Fields& outputs, const Scope& scope);
  void from(Node list, Scope& scope);
  Scope from_item(Node item, const Scope& before);
  Scope join(Node item, const Scope& before);
  Fields merge_columns(Node item, const Fields& left, const Fields& right);
  Fields table_fields(Node range_var, bool as_stored) const;
  void copy(Node statement);
  void alter_table(Node statement);

  // flow_writes.cpp
  Fields write(Node statement, Scope& scope);
  void insert(Node statement, const Fields& stored, const Scope& outside, const Scope& inside);
  void insert_row(const Fields& targets, const std::vector<Node>& row, const Scope& scope);
  void assignments(Node list, Node range_var, const Scope& scope);
  void assign(const Field& target, Node value, const Scope& scope, const Casts& casts = {});
  void assign(const Field& target, const Field& source, const Casts& casts);
  bool repeats_new_value(const Field& target, Node value, const Field& source);

  // flow_expressions.cpp
  Field value(Node node, const Scope& scope);
  Field passed_on(Node node, const Scope& scope);
  void plain(Node node, const Scope& scope);
  Field subquery(Node link, const Scope& scope);
  bool comparison(Node node, const Scope& scope);
  void compare(const Field& left, Node right, const Scope& scope);
  static void compare(const Field& left, const Field& right);
  static void require_equality(const Field& field);

  Rewrite& rewrite_;
  Sealing& sealing_;
  Inputs inputs_;
  bool is_unmasked_;
  std::map<const Column*, Node> new_values_;  // of an upsert of one row
};

}  // namespace trias::policy
