#include "policy/rewrite/viewer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/rewrite/masks.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

// Stops a masked read from passing for a whole one.
std::string row_security_check(const Relation& relation) {
  const Refusal partial =
      denied("row_security is off, but this read of " + relation.display() + " would be masked",
             "A masked copy is no backup. To make one anyway, set row_security = on.");
  return fmt::format(
      "CASE WHEN pg_catalog.current_setting('row_security')::pg_catalog.bool THEN true ELSE {} END",
      refuse_sql(partial));
}

bool is_opened_by_engine(const Column& column) { return column.slot != nullptr && column.slot->trusted; }

bool hides_any(const Subject& subject, const std::set<const ColumnRule*>& rules) {
  return std::ranges::any_of(rules,
                             [&](const ColumnRule* rule) { return subject.sight_of(*rule) != Sight::plain; });
}

}  // namespace

const Relation* Viewer::resolve(std::string_view schema, std::string_view name) const {
  const auto first = catalog.relations.find(name);
  if (first == catalog.relations.end()) return nullptr;
  if (schema.empty() && !catalog.ambiguous.contains(name)) return &first->second;
  if (!schema.empty() && schema != "pg_temp") return catalog.find(schema, name);
  const auto found = schemas.find(schema.empty() ? name : "");
  return found == schemas.end() ? nullptr : catalog.find(found->second, name);
}

const Relation* Viewer::resolve(Node range_var) const {
  return resolve(range_var["schemaname"].text(), range_var["relname"].text());
}

Sight Viewer::sight(const Column& column) const {
  return column.rule == nullptr ? Sight::plain : subject.sight_of(*column.rule);
}

bool Viewer::is_restricted(const Relation& relation) const {
  return std::ranges::any_of(relation.columns, [&](const Column& column) { return is_restricted(column); });
}

bool Viewer::is_restricted(const TableRule& rule) const {
  return std::ranges::any_of(
      rule.columns, [&](const ColumnRule& column) { return subject.sight_of(column) != Sight::plain; });
}

bool Viewer::must_expand(const Relation& view) const {
  return view.bypasses_labels || hides_any(subject, view.computes_on);
}

bool Viewer::is_masked_by_proxy(const Column& column) const {
  return column.is_opaque() && sight(column) == Sight::masked && depends_on_value(column.rule->mask.value());
}

bool Viewer::is_rewritten(const Column& column) const {
  return is_restricted(column) || is_opened_by_engine(column) || hides_any(subject, column.sorted_by);
}

std::string Viewer::seen(const Column& column, std::string_view qualifier) const {
  std::string stored = fmt::format("{}{}", qualifier, quote_name(column.name));
  if (is_masked_by_proxy(column)) return stored;
  if (is_opened_by_engine(column)) stored = fmt::format("CAST({} AS {})", stored, column.type);
  // No index serves an expression.
  if (!is_restricted(column) && hides_any(subject, column.sorted_by))
    stored = fmt::format("COALESCE({})", stored);
  return seen_value_sql(sight(column), column, stored);
}

std::string Viewer::safeguards(const Relation& relation,
                               const std::function<bool(const Column&)>& wanted) const {
  NameSet conditions;
  for (const Column& column : relation.columns) {
    if (!wanted(column)) continue;
    if (is_restricted(column)) conditions.insert(row_security_check(relation));
    // Reading what the index lacks rules out a scan of the index alone.
    if ((is_restricted(column) && column.is_sort_key) || hides_any(subject, column.sorted_by)) {
      conditions.insert(fmt::format("({} IS NULL) IS NOT NULL",
                                    relation.is_view() ? quote_name(*column.anchors.begin()) : "ctid"));
    }
  }
  return conditions.empty() ? "" : fmt::format("WHERE {}", fmt::join(conditions, " AND "));
}

std::string Viewer::select_list(const Relation& relation, std::string_view qualifier,
                                const std::function<bool(const Column&)>& wanted) const {
  std::vector<std::string> items;
  for (const Column& column : relation.columns) {
    if (sight(column) == Sight::omitted || !wanted(column)) continue;
    items.push_back(seen(column, qualifier) + (is_rewritten(column) ? " AS " + quote_name(column.name) : ""));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

Refusal Viewer::hidden(const Relation& relation, const Column& column) const {
  if (!column.rule->label) {
    return denied(fmt::format("column {} is encrypted, and {} has no entry in the policy",
                              column_display(relation, column), display_name(subject.account())),
                  "Leave the column out, or use a claimed account that the policy lists under `users`.");
  }
  return denied(
      fmt::format("column {} has the label {}, which {} is not cleared to read",
                  column_display(relation, column), catalog.policy->labels.text(*column.rule->label),
                  display_name(subject.account())),
      "Leave the column out, or ask the security administrator for a clearance.");
}

void Viewer::check_insert(const Relation& relation, const Column& column) const {
  if (sight(column) == Sight::omitted) throw hidden(relation, column);
  if (sight(column) == Sight::masked && column.rule->mask->kind == Mask::Kind::hash) {
    throw denied(fmt::format("column {} is masked with hash, so inserting a value would test a guess",
                             column_display(relation, column)),
                 "Leave the column out, or insert as an account that the mask excepts.");
  }
}

std::string column_display(const Relation& relation, const Column& column) {
  return relation.display() + "." + display_name(column.name);
}

std::string refuse_sql(const Refusal& refusal) {
  return fmt::format("trias.refuse({}, {})", quote_literal(refusal.what()), quote_literal(refusal.hint));
}

}  // namespace trias::policy
