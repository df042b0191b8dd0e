#include "policy/decide/everyday.hpp"

#include <algorithm>

#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool adds_plain_column(Node command) {
  if (command["subtype"].text() != "AT_AddColumn") return false;
  const Node column = command["def"];
  const bool numbers_rows = column["typeName"]["names"].texts().back().contains("serial");
  return !numbers_rows && std::ranges::all_of(column["constraints"].items(), [](Node constraint) {
    const std::string_view kind = constraint["contype"].text();
    return is_one_of(kind, {"CONSTR_NULL", "CONSTR_NOTNULL"}) ||
           (kind == "CONSTR_DEFAULT" && is_constant(constraint["raw_expr"]));
  });
}

bool is_plain_index(Node index, const Relation& table) {
  const std::vector<Node> keys = index["indexParams"].items();
  if (index["unique"].flag() || index["whereClause"]) return false;
  const bool carries_more = keys.size() > 1 || index["indexIncludingParams"];
  return std::ranges::all_of(keys, [&](Node key) {
    const Column* column = table.column(key["name"].text());
    // A scan of such an index would give the other columns in the order of the hidden one.
    return !key["expr"] && !(carries_more && column != nullptr && column->rule != nullptr);
  });
}

}  // namespace

bool is_everyday(Node statement, const Relation& table) {
  if (statement.is("AlterTableStmt"))
    return std::ranges::all_of(statement["cmds"].items(), adds_plain_column);
  if (statement.is("IndexStmt")) return is_plain_index(statement, table);
  // A default partition's rows would be tested against the new bounds.
  return statement.is("CreateStmt") && statement["partbound"] && !statement["tableElts"] &&
         table.kind == 'p' && !table.has_default_partition;
}

}  // namespace trias::policy
