#include "policy/rewrite/origins.hpp"

namespace trias::policy {
namespace {

// A driver would take the column's NOT NULL for the result's.
bool reads_as_null(const Viewer& viewer, const Column& column) {
  const Sight sight = viewer.sight(column);
  return sight == Sight::masked ? column.rule->mask.value().kind == Mask::Kind::nullify
                                : sight != Sight::plain;
}

}  // namespace

Origins find_origins(const Rewrite& rewrite, Node statement) {
  Origins origins;
  const Viewer& viewer = rewrite.viewer;
  const std::vector<Node> results =
      statement[statement.is("SelectStmt") ? "targetList" : "returningList"].items();
  for (const Use& use : rewrite.uses) {
    const Relation* relation = viewer.resolve(use.range_var);
    if (relation == nullptr || use.statement != statement || use.in_opaque_join ||
        use.range_var["alias"]["colnames"])
      continue;
    for (const Node& result : results) {
      if (!result["val"].is("ColumnRef")) continue;
      const Reference reference(result["val"]);
      if (reference.length > 1 && reference.qualifier != alias_of(use.range_var)) continue;
      for (const Column& column : relation->columns) {
        if ((!reference.is_star() && reference.name != column.name) || !viewer.is_rewritten(column) ||
            reads_as_null(viewer, column) || rewrite.references.joins_using(column.name))
          continue;
        const std::string_view name = result["name"] ? result["name"].text() : column.name;
        origins.emplace(name, Origin{relation->oid, column.number});
      }
    }
  }
  return origins;
}

}  // namespace trias::policy
