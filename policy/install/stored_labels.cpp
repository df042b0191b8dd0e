#include "policy/install/stored_labels.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/install/install.hpp"
#include "policy/refusal.hpp"
#include "policy/rewrite/row_label.hpp"
#include "policy/sql/node.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool is_sound(const LabelScheme& scheme, Node label) {
  try {
    return label && (scheme.parse(label.text()), true);
  } catch (const LabelError&) {
    return false;
  }
}

std::string relabel_script(const Relation& table, const std::vector<std::string>& malformed,
                           std::string_view label) {
  const std::string update =
      fmt::format("UPDATE ONLY {0} SET {1} = {2} WHERE {1} IS NULL OR {1} COLLATE \"C\" = ANY ({3})",
                  table.sql_name(), own_label_sql(table, {}), quote_literal(label), text_array(malformed));
  return fmt::format("SELECT trias_private.run_as_owner('{}', {});\n", table.oid, quote_literal(update));
}

}  // namespace

std::string labels_query(const Relation& table) {
  const std::string query = fmt::format(
      "SELECT coalesce(json_agg(label), '[]')::text FROM (SELECT DISTINCT {} COLLATE \"C\" FROM ONLY {}) "
      "found(label)",
      own_label_sql(table, {}), table.sql_name());
  return fmt::format("SELECT trias_private.from_all_rows('{}', {})", table.oid, quote_literal(query));
}

LabelWork review_labels(const Relation& table, const LabelScheme& scheme, std::string_view found) {
  const RowRule& rule = table.rule->rows.value();
  std::vector<std::string> sound;
  std::vector<std::string> malformed;
  const Document labels(found);
  for (const Node& label : labels.root().items())
    (is_sound(scheme, label) ? sound : malformed).emplace_back(label.text());
  LabelWork work;
  if (!malformed.empty()) {
    if (!rule.unlabelled) {
      throw denied(table.display() + " has rows whose label is NULL or malformed, which nobody could read",
                   "Say what to give them with `unlabelled`, or add the names that they use to `labels`.");
    }
    sound.push_back(scheme.text(*rule.unlabelled));
    if (rule.label_from.empty()) work.relabel = relabel_script(table, malformed, sound.back());
  }
  work.enrol = fmt::format(
      "INSERT INTO trias_private.labels SELECT label, p.* FROM (SELECT unnest({}) COLLATE \"C\" "
      "EXCEPT SELECT label FROM trias_private.labels) new(label), trias_private.parse(label) p WHERE p.needs "
      "IS NOT NULL;\n",
      text_array(sound));
  return work;
}

// The engine takes only an immutable expression for a generated column.
std::string label_stability_script(const Relation& table) {
  const bool reads_formatted_type = std::ranges::any_of(table.columns, [](const Column& column) {
    return column.rule == nullptr && !column.policy_name.empty() &&
           (column.category == 'D' || column.category == 'T' || column.type_name == "money");
  });
  if (!reads_formatted_type) return {};
  return fmt::format(
      "CREATE TEMP TABLE probe (LIKE {}, \"trias label\" text GENERATED ALWAYS AS ({}) STORED); DROP TABLE "
      "pg_temp.probe;",
      table.sql_name(), own_label_sql(table, {}));
}

}  // namespace trias::policy
