#include "policy/rewrite/copy.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/install/slots.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

constexpr std::string_view staging_table = "pg_temp.\"trias staging\"";

using Columns = std::vector<const Column*>;

Staging stage(const Relation& table, const Columns& columns) {
  std::vector<std::string> names;
  std::vector<std::string> definitions;
  for (const Column* column : columns) {
    names.push_back(quote_name(column->name));
    definitions.push_back(fmt::format("{} {}", names.back(),
                                      column->slot != nullptr ? slot_type(column->slot->id) : column->type));
  }
  return {table.name,
          fmt::format("CREATE TABLE {0} ({1}) USING heap; GRANT SELECT, INSERT ON {0} TO PUBLIC",
                      staging_table, fmt::join(definitions, ", ")),
          fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT * FROM {}", table.sql_name(),
                      fmt::join(names, ", "), staging_table),
          fmt::format("DROP TABLE {}", staging_table)};
}

std::string masked_query(const Viewer& viewer, const Relation& table, const Columns& columns) {
  std::vector<std::string> items;
  for (const Column* column : columns) {
    std::string item = viewer.select_list(table, {}, [&](const Column& each) { return &each == column; });
    if (!item.empty()) items.push_back(std::move(item));
  }
  return fmt::format(
      "(SELECT {} FROM ONLY {} {})", fmt::join(items, ", "), table.sql_name(),
      viewer.safeguards(table, [&](const Column& each) { return std::ranges::count(columns, &each) > 0; }));
}

}  // namespace

Columns copied_columns(const Viewer& viewer, Node copy, const Relation& table) {
  Columns columns;
  for (const std::string& name : copy["attlist"].texts()) {
    const Column* column = table.column(name);
    if (column == nullptr) {
      throw Refusal("42703", fmt::format(R"(column "{}" of relation "{}" does not exist)", name, table.name));
    }
    if (viewer.sight(*column) == Sight::omitted) throw viewer.hidden(table, *column);
    columns.push_back(column);
  }
  if (!columns.empty()) return columns;
  for (const Column& column : table.columns) {
    if (!column.generated) columns.push_back(&column);
  }
  return columns;
}

std::optional<Staging> protect_copy(Rewrite& rewrite, Node copy, const Relation& table) {
  const Viewer& viewer = rewrite.viewer;
  const Tokens& tokens = rewrite.tokens;
  const bool inward = copy["is_from"].flag();
  if (table.kind != 'r' && !(inward && table.kind == 'p')) {
    throw Refusal(
        "42809",
        fmt::format("cannot copy {} {}, which is not a plain table", inward ? "to" : "from", table.display()),
        inward ? "Use INSERT." : "Try the COPY (SELECT ...) TO variant.");
  }
  const Columns columns = copied_columns(viewer, copy, table);
  const std::size_t first = token_of(tokens, copy["relation"]);
  const std::size_t end = name_end(tokens, first);
  if (inward) {
    for (const Column* column : columns) viewer.check_insert(table, *column);
    if (table.labelled) {
      rewrite.edits.replace(first, end, std::string(staging_table));
      return stage(table, columns);
    }
  } else if (std::ranges::any_of(columns,
                                 [&](const Column* column) { return viewer.is_restricted(*column); })) {
    rewrite.edits.replace(first, copy["attlist"] ? tokens.closing(end) + 1 : end,
                          masked_query(viewer, table, columns));
    return std::nullopt;
  }
  pin_schema(viewer, tokens, copy["relation"], rewrite.edits);
  return std::nullopt;
}

}  // namespace trias::policy
