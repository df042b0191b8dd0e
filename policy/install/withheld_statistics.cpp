#include "policy/install/withheld_statistics.hpp"

#include <fmt/format.h>

#include <optional>

namespace trias::policy {
namespace {

// As statistics.sql takes it, in JSON. The private engine samples a labelled table for each session, and
// keeps no values of a column that is only encrypted, which no mask reads.
std::optional<std::string> withheld_columns(const Catalog& catalog, const Relation& table) {
  if (table.rule == nullptr || table.is_view()) return std::nullopt;
  if (table.labelled && !catalog.is_bundled) return "null";
  std::vector<int> numbers;
  for (const Column& column : table.columns) {
    if (column.rule != nullptr && (column.rule->mask || column.rule->label || !catalog.is_bundled))
      numbers.push_back(column.number);
  }
  if (numbers.empty()) return std::nullopt;
  return fmt::format(R"("{{{}}}")", fmt::join(numbers, ","));
}

std::string withheld_by_table(const Catalog& catalog) {
  std::vector<std::string> entries;
  for (const auto& [oid, table] : catalog.by_oid) {
    if (const auto columns = withheld_columns(catalog, *table))
      entries.push_back(fmt::format(R"("{}": {})", oid, *columns));
  }
  return fmt::format("{}", fmt::join(entries, ", "));
}

std::string fit_all_script(const std::string& tables, bool after_ddl) {
  return fmt::format("SELECT trias_private.fit_all_statistics('{{{}}}', {});\n", tables, after_ddl);
}

}  // namespace

std::string withhold_statistics_script(const Catalog& catalog, const Relation& table) {
  const auto columns = withheld_columns(catalog, table);
  if (!columns) return {};
  return fmt::format(
      "SELECT trias_private.fit_statistics({}, ('{}'::jsonb #>> '{{}}')::smallint[], false);\n", table.oid,
      *columns);
}

std::string statistics_script(const Catalog& catalog) {
  return fit_all_script(withheld_by_table(catalog), /*after_ddl=*/false);
}

std::string statistics_after_ddl_script(const Catalog& before) {
  const std::string tables = withheld_by_table(before);
  return tables.empty() ? "" : fit_all_script(tables, /*after_ddl=*/true);
}

std::string_view lingering_statistics_query() {
  return R"(
    SELECT format('the planner keeps statistics of %s from before it was protected, for %s: '
                  'they can show in a plan, and only a superuser can remove them',
                  relid::regclass, string_agg(name, ', ' ORDER BY m.object, m.number))
    FROM trias_private.muted m, trias_private.gathered(relid) g
    WHERE lingers AND (m.object, m.number) = (g.object, g.number) GROUP BY relid ORDER BY 1)";
}

}  // namespace trias::policy
