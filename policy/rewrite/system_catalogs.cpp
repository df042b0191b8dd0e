#include "policy/rewrite/system_catalogs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "policy/rewrite/introspection.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

struct CatalogFilter {
  std::string_view name;
  std::string_view condition;  // that a row passes unless it is Trias's
  bool is_view = false;
  bool spares_dumps = false;  // pg_dump fails on an object whose schema or table it hasn't seen
  std::string_view schema = "pg_catalog";
};

constexpr std::string_view standard_schema = "information_schema";

// 11 is pg_catalog, where the extension puts what must be found by name.
constexpr std::array catalog_filters = std::to_array<CatalogFilter>({
    {"pg_namespace", "nspname {not_named}", false, true},
    {"pg_class", "relnamespace {not_schema}", false, true},
    {"pg_type", "typnamespace {not_schema}", false, true},
    {"pg_proc",
     "pronamespace {not_schema} AND (oid {is_built_in} OR pronamespace {not_system} OR "
     "proargtypes[0] {not_type} IS NOT FALSE)",
     false, true},
    {"pg_operator",
     "oprnamespace {not_schema} AND (oid {is_built_in} OR oprnamespace {not_system} OR "
     "(oprleft {not_type} AND oprright {not_type}))",
     false, true},
    {"pg_cast",
     "oid {is_built_in} OR NOT {is_installed} OR (castsource {not_type} AND casttarget {not_type})"},
    {"pg_trigger",
     "NOT EXISTS (SELECT FROM pg_catalog.pg_proc p WHERE p.oid OPERATOR(pg_catalog.=) tgfoid AND "
     "NOT pronamespace {not_schema})"},
    {"pg_policy", "polrelid {not_labelled} OR NOT pg_catalog.starts_with(polname, 'trias ')"},
    {"pg_policies", "{not_labelled_by_name} OR NOT pg_catalog.starts_with(policyname, 'trias ')", true},
    {"pg_tables", "schemaname {not_named}", true},
    {"pg_indexes", "schemaname {not_named}", true},
    {"pg_sequences", "schemaname {not_named}", true},
    {"schemata", "schema_name {not_named}", true, false, standard_schema},
    {"routines", "routine_schema {not_named}", true, false, standard_schema},
    {"triggers", "NOT pg_catalog.starts_with(action_statement, 'EXECUTE FUNCTION trias_private.')", true,
     false, standard_schema},
});

const CatalogFilter* catalog_filter(std::string_view name) {
  const auto* const found = std::ranges::find(catalog_filters, name, &CatalogFilter::name);
  return found == catalog_filters.end() ? nullptr : &*found;
}

// Tests that a table is none of the labelled ones, leaving aside those that have the flag of their own.
struct LabelledTables {
  explicit LabelledTables(const Catalog& catalog, bool Relation::* own_flag = nullptr) {
    for (const auto& [oid, table] : catalog.by_oid) {
      if (table->installed_label.empty() && (!table->labelled || table->is_view())) continue;
      if (own_flag != nullptr && table->*own_flag) continue;
      oids.push_back(oid);
      names.push_back(quote_literal(table->schema + "." + table->name));
    }
  }
  std::string not_by_oid() const {
    return fmt::format("OPERATOR(pg_catalog.<>) ALL ('{{{}}}'::pg_catalog.oid[])", fmt::join(oids, ","));
  }
  std::string not_by_name() const {
    return fmt::format(
        "pg_catalog.concat(schemaname, '.', tablename) OPERATOR(pg_catalog.<>) ALL "
        "(ARRAY[{}]::pg_catalog.text[])",
        fmt::join(names, ","));
  }

  std::vector<std::uint32_t> oids;
  std::vector<std::string> names;
};

std::string condition_of(const CatalogFilter& filter, const Catalog& catalog) {
  const std::string not_named = "OPERATOR(pg_catalog.<>) ALL ('{trias,trias_private}'::pg_catalog.name[])";
  const auto not_among = [](std::string_view table, std::string_view column, std::string_view test) {
    return fmt::format("OPERATOR(pg_catalog.<>) ALL (ARRAY(SELECT oid FROM pg_catalog.{} WHERE NOT {} {}))",
                       table, column, test);
  };
  const std::string not_schema = not_among("pg_namespace", "nspname", not_named);
  const LabelledTables labelled(catalog);
  return fmt::format(
      fmt::runtime(filter.condition), fmt::arg("not_named", not_named), fmt::arg("not_schema", not_schema),
      fmt::arg("not_type", not_among("pg_type", "typnamespace", not_schema)),
      fmt::arg("is_installed", is_installed_sql), fmt::arg("is_built_in", "OPERATOR(pg_catalog.<) '16384'"),
      fmt::arg("not_system", "OPERATOR(pg_catalog.<>) '11'"), fmt::arg("not_labelled", labelled.not_by_oid()),
      fmt::arg("not_labelled_by_name", labelled.not_by_name()));
}

std::map<std::string, std::string> changed_attributes(const Catalog& catalog) {
  std::map<std::string, std::string> changed = declared_attributes(catalog);
  if (catalog.by_oid.empty()) return changed;
  changed["attstattarget"] =
      "CASE WHEN attstattarget OPERATOR(pg_catalog.=) 0 AND attnum OPERATOR(pg_catalog.>) 0 "
      "THEN trias.own_target(attrelid, attnum) ELSE attstattarget END";
  return changed;
}

std::map<std::string, std::string> changed_columns(std::string_view name, const Catalog& catalog) {
  if (name == "pg_attribute") return changed_attributes(catalog);
  if (!is_one_of(name, {"pg_class", "pg_tables"}) || LabelledTables(catalog).oids.empty()) return {};
  const LabelledTables enabled(catalog, &Relation::had_row_security);
  if (name == "pg_tables") return {{"rowsecurity", "rowsecurity AND " + enabled.not_by_name()}};
  const LabelledTables forced(catalog, &Relation::had_force);
  return {{"relrowsecurity", "relrowsecurity AND oid " + enabled.not_by_oid()},
          {"relforcerowsecurity", "relforcerowsecurity AND oid " + forced.not_by_oid()}};
}

std::vector<std::string> shown_columns(std::string_view name, const Catalog& catalog) {
  const std::map<std::string, std::string> changed = changed_columns(name, catalog);
  if (changed.empty()) return {"*"};
  std::vector<std::string> items = catalog.builtins->catalog_columns.find(name)->second;
  for (std::string& item : items) {
    if (const auto value = changed.find(item); value != changed.end())
      item = fmt::format("{} AS {}", value->second, item);
  }
  return items;
}

// A subquery has no primary key to imply its other columns, and no row type.
bool needs_real_table(const Rewrite& rewrite, const Use& use) {
  const std::string_view alias = alias_of(use.range_var);
  const auto may_be_key = [&](Node item) {
    return item.is("A_Const") || References(item).may_name(alias, "oid");
  };
  return std::ranges::any_of(use.statement["groupClause"].items(), may_be_key) ||
         std::ranges::any_of(rewrite.references.all(),
                             [&](const Reference& each) { return each.length == 1 && each.name == alias; });
}

bool reads_changed_attributes(const Rewrite& rewrite, const Use& use) {
  const std::string_view name = use.range_var["relname"].text();
  if (name != "pg_attribute") return false;
  return may_show_slots(rewrite.viewer.catalog, name) ||
         (rewrite.references.may_name(alias_of(use.range_var), "attstattarget") &&
          !needs_real_table(rewrite, use));
}

bool may_take_every_column(const Rewrite& rewrite, const Use& use) {
  return use.in_opaque_join || std::ranges::any_of(rewrite.references.all(), [&](const Reference& each) {
           return each.is_star() && (each.length == 1 || each.qualifier == alias_of(use.range_var));
         });
}

}  // namespace

bool may_show_own_objects(std::string_view name) { return catalog_filter(name) != nullptr; }

std::optional<std::pair<std::string, std::string>> system_catalog_stand_in(const Rewrite& rewrite,
                                                                           const Use& use) {
  const Catalog& catalog = rewrite.viewer.catalog;
  const std::string_view name = use.range_var["relname"].text();
  const std::string_view schema =
      use.range_var["schemaname"] ? use.range_var["schemaname"].text() : "pg_catalog";
  const CatalogFilter* filter = catalog_filter(name);
  const bool applies = filter != nullptr ? schema == filter->schema && !needs_real_table(rewrite, use)
                                         : schema == "pg_catalog" && reads_changed_attributes(rewrite, use);
  if (!applies) return std::nullopt;

  std::vector<std::string> items = shown_columns(name, catalog);
  for (const std::string_view column : system_columns) {
    if ((filter != nullptr && filter->is_view) ||
        !rewrite.references.may_name(alias_of(use.range_var), column))
      continue;
    if (may_take_every_column(rewrite, use)) return std::nullopt;
    items.emplace_back(column);
  }
  const bool is_dump = std::ranges::count(items, "tableoid") > 0;
  const bool filters = filter != nullptr && !(is_dump && filter->spares_dumps);
  return std::pair{fmt::format("SELECT {} FROM", fmt::join(items, ", ")),
                   filters ? "WHERE " + condition_of(*filter, catalog) : ""};
}

}  // namespace trias::policy
