#include <algorithm>

#include "policy/sealed/flow.hpp"
#include "policy/values/widening.hpp"

namespace trias::policy {
namespace {

Fields named_targets(const Fields& stored, Node list) {
  if (!list) return stored;
  Fields targets;
  for (const Node& target : list.items()) {
    const Field* field = find_field(stored, target["name"].text());
    targets.push_back(field != nullptr ? *field : Field());
  }
  return targets;
}

bool is_bare_values(Node select) {
  return select["valuesLists"] && !select["sortClause"] && !select["limitCount"] && !select["limitOffset"] &&
         !select["withClause"];
}

}  // namespace

Fields Flow::write(Node statement, Scope& scope) {
  const Node table = statement["relation"];
  const Fields stored = table_fields(table, true);
  const Fields seen = table_fields(table, false);
  for (const char* clause : {"fromClause", "usingClause"}) from(statement[clause], scope);
  if (statement["sourceRelation"]) scope.add(from_item(statement["sourceRelation"], scope));
  Scope inside{scope.outer, scope.queries, {{alias_of(table), seen}}, seen};
  inside.add(scope);
  if (statement.is("InsertStmt")) insert(statement, stored, scope, inside);
  assignments(statement["targetList"], table, inside);
  for (const char* clause : {"whereClause", "joinCondition"}) plain(statement[clause], inside);
  for (const Node& clause : statement["mergeWhenClauses"].items()) {
    const bool matched = clause["matched"].flag();
    plain(clause["condition"], matched ? inside : scope);
    if (matched) assignments(clause["targetList"], table, inside);
    if (!matched) insert_row(named_targets(stored, clause["targetList"]), clause["values"].items(), scope);
  }
  return select_list(statement["returningList"], inside);
}

void Flow::insert(Node statement, const Fields& stored, const Scope& outside, const Scope& inside) {
  const Fields targets = named_targets(stored, statement["cols"]);
  const Node source = statement["selectStmt"];
  const std::vector<Node> rows = is_bare_values(source) ? source["valuesLists"].items() : std::vector<Node>();
  for (const Node& row : rows) insert_row(targets, row.items(), outside);
  const Fields given = source && rows.empty() ? query(source, &outside) : Fields();
  for (std::size_t index = 0; index < given.size(); ++index) {
    if (!given[index].is_gap) {
      assign(index < targets.size() ? targets[index] : Field(), given[index], {});
      continue;
    }
    for (std::size_t rest = index; rest < std::max(given.size(), targets.size()); ++rest) {
      if (rest < given.size()) use_plainly(given[rest], "inserted after another table's *");
      if (rest < targets.size()) use_plainly(targets[rest], "filled from another table's *");
    }
    break;
  }
  const Node conflict = statement["onConflictClause"];
  if (!conflict) return;
  const std::vector<Node> only_row = rows.size() == 1 ? rows[0].items() : std::vector<Node>();
  for (std::size_t index = 0; index < std::min(only_row.size(), targets.size()); ++index) {
    if (is_input(only_row[index])) new_values_[targets[index].sealed] = only_row[index];
  }
  plain(conflict["infer"], inside);
  Scope upsert = inside;
  upsert.sources.emplace("excluded", stored);
  assignments(conflict["targetList"], statement["relation"], upsert);
  plain(conflict["whereClause"], upsert);
  new_values_.clear();
}

void Flow::insert_row(const Fields& targets, const std::vector<Node>& row, const Scope& scope) {
  if (std::ranges::any_of(row, is_star)) use_plainly(targets, "filled from a * in VALUES");
  for (std::size_t index = 0; index < row.size(); ++index)
    assign(index < targets.size() ? targets[index] : Field(), row[index], scope);
}

void Flow::assignments(Node list, Node range_var, const Scope& scope) {
  // A column under a fixed mask counts as plain: the rewrite compares the value with the mask, and stores
  // nothing.
  const Fields seen = table_fields(range_var, false);
  for (const Node& assignment : list.items()) {
    const Field* found = find_field(seen, assignment["name"].text());
    const Field target = found != nullptr ? *found : Field();
    if (target.is_masked) throw beyond_engine(target, "written back through its mask: leave it out");
    if (assignment["indirection"]) use_plainly(target, "changed in part");
    plain(assignment["indirection"], scope);
    const Node given = assignment["val"];
    const std::vector<Node> row = given["source"]["args"].items();
    if (!given.is("MultiAssignRef")) {
      assign(target, given, scope);
    } else if (std::ssize(row) == given["ncolumns"].integer() && std::ranges::none_of(row, is_star)) {
      assign(target, row.at(given["colno"].integer() - 1), scope);
    } else {
      use_plainly(target, "assigned from a subquery of several columns");
      if (!is_repeated_source(given)) plain(given["source"], scope);
    }
  }
}

void Flow::assign(const Field& target, Node value, const Scope& scope, const Casts& casts) {
  if (value.is("SetToDefault") || !value) return;
  if (target.sealed == nullptr) return assign(target, this->value(value, scope), casts);
  if (is_input(value)) return inputs_.seal(value, {.column = sealed_column(target), .casts = casts});
  if (value.is("TypeCast")) return assign(target, value["arg"], scope, inputs_.take_cast(value, casts));
  if (value.is("CoalesceExpr")) {
    for (const Node& item : value["args"].items()) assign(target, item, scope, casts);
  } else if (value.is("CaseExpr")) {
    plain(value["arg"], scope);
    for (const Node& branch : value["args"].items()) {
      plain(branch["expr"], scope);
      assign(target, branch["result"], scope, casts);
    }
    assign(target, value["defresult"], scope, casts);
  } else if (const Field source = this->value(value, scope);
             !casts.empty() || !repeats_new_value(target, value, source)) {
    assign(target, source, casts);
  }
}

// `excluded.c` is under the key of c, but the proxy has the value that it was made of.
bool Flow::repeats_new_value(const Field& target, Node value, const Field& source) {
  const auto given = new_values_.find(source.sealed);
  if (source.sealed == nullptr || source.sealed->slot == target.sealed->slot || given == new_values_.end() ||
      !value.is("ColumnRef") || Reference(value).qualifier != "excluded")
    return false;
  inputs_.repeat(given->second, {.column = sealed_column(target), .casts = {source.sealed->value_type}},
                 Reference(value));
  return true;
}

void Flow::assign(const Field& target, const Field& source, const Casts& casts) {
  if (target.sealed == nullptr) return use_plainly(source, "stored in an unencrypted column");
  if (source.constants && !source.constants->is_used && !std::exchange(source.constants->is_sealed, true)) {
    const SealedInput use{.column = sealed_column(target),
                          .casts = source.cast ? inputs_.take_cast(source.cast, casts) : casts};
    for (const Node& input : source.constants->nodes) inputs_.seal(input, use);
    return;
  }
  if (source.sealed == nullptr) throw beyond_engine(target, "given a computed value");
  if (source.is_masked) throw beyond_engine(source, "copied through its mask");
  const auto holds = [&](ValueType type) { return widens(source.sealed->value_type, type); };
  if (source.sealed->slot->key != target.sealed->slot->key || !holds(target.sealed->value_type) ||
      !std::ranges::all_of(casts, holds))
    throw beyond_engine(target, "given the value of a column of another key or type");
}

}  // namespace trias::policy
