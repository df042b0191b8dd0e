#include "policy/rewrite/rewrite.hpp"

#include <fmt/core.h>

#include "policy/rewrite/statistics.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// schema.table.column finds only a real table, and would reach past the subquery that stands in for it.
void drop_schema_qualifiers(Rewrite& rewrite) {
  for (const Reference& reference : rewrite.references.all()) {
    if (reference.length < 3 || !rewrite.stand_ins.contains(reference.qualifier)) continue;
    const std::size_t first = token_of(rewrite.tokens, reference.node);
    if (rewrite.replaced.insert(first).second)
      rewrite.edits.replace(first, first + 2 * (reference.length - 2), "");
  }
}

void type_whole_rows(Rewrite& rewrite) {
  for (const auto& [first, row] : rewrite.whole_rows) {
    const Reference& reference = row.reference;
    if (!rewrite.replaced.insert(first).second) continue;
    const std::string record =
        reference.length == 1 ? quote_name(reference.name) : quote_name(reference.qualifier) + ".*";
    rewrite.edits.replace(first, first + 2 * reference.length - 1, row.typed(record));
  }
}

}  // namespace

void protect(Rewrite& rewrite) {
  for (const Use& use : rewrite.uses) {
    if (const Relation* relation = rewrite.viewer.resolve(use.range_var)) {
      (use.is_target ? protect_target : protect_read)(rewrite, use, *relation);
    } else if (is_one_of(use.range_var["schemaname"].text(), {"", "pg_catalog"}) &&
               is_statistics_view(use.range_var["relname"].text())) {
      filter_statistics(rewrite, use);
    } else if (!use.is_target && !rewrite.is_explained) {
      show_system_catalog(rewrite, use);
    }
    pin_schema(rewrite.viewer, rewrite.tokens, use.range_var, rewrite.edits);
  }
  type_whole_rows(rewrite);
  drop_schema_qualifiers(rewrite);
}

void hide_own_objects(Rewrite& rewrite) {
  for (const Use& use : rewrite.uses) {
    if (!use.is_target) show_system_catalog(rewrite, use);
  }
  drop_schema_qualifiers(rewrite);
}

void pin_schema(const Viewer& viewer, const Tokens& tokens, Node range_var, Edits& edits) {
  const std::string_view name = range_var["relname"].text();
  if (range_var["schemaname"] || !viewer.catalog.ambiguous.contains(name)) return;
  const auto schema = viewer.schemas.find(name);
  if (schema == viewer.schemas.end())
    throw Refusal("42P01", fmt::format("relation \"{}\" does not exist", name));
  edits.insert_before(token_of(tokens, range_var), quote_name(schema->second) + ".");
}

std::string stand_in_columns(Rewrite& rewrite, const Relation& relation, std::string_view alias,
                             std::string_view qualifier, bool whole_row) {
  // Only those in use: the account may hold grants on single columns.
  const auto wanted = [&](const Column& column) {
    return whole_row || rewrite.references.may_name(alias, column.name);
  };
  for (const Column& column : relation.columns) {
    if (rewrite.viewer.sight(column) == Sight::omitted && wanted(column)) {
      rewrite.hidden.try_emplace(column.name, rewrite.viewer.hidden(relation, column));
    }
  }
  std::string list = rewrite.viewer.select_list(relation, qualifier, wanted);
  for (const std::string_view name : system_columns) {
    if (relation.is_view() || !rewrite.references.may_name(alias, name)) continue;
    if (whole_row) {
      throw unsupported(
          fmt::format("{} can't be read beside * or a whole row of {}, which has protected columns", name,
                      relation.display()),
          "List the columns by name.");
    }
    list += fmt::format("{}{}{}", list.empty() ? "" : ", ", qualifier, name);
  }
  rewrite.stand_ins.insert(alias);
  return list;
}

}  // namespace trias::policy
