#include "policy/catalog/encryption.hpp"
#include "policy/sealed/flow.hpp"

namespace trias::policy {
namespace {

bool is_operator(Node name, Words symbols) {
  const std::vector<std::string> parts = name.texts();
  return !parts.empty() && is_one_of(parts.back(), symbols) &&
         (parts.size() == 1 || parts[0] == "pg_catalog");
}

bool counts_one_value(Node node) {
  return node.is("FuncCall") && is_operator(node["funcname"], {"count"}) && node["args"].items().size() == 1;
}

void forgo_sealing(const Field& field) {
  if (field.sealed == nullptr) use_plainly(field);
}

}  // namespace

void Flow::plain(Node node, const Scope& scope) { use_plainly(value(node, scope)); }

Field Flow::passed_on(Node node, const Scope& scope) {
  return node.is("ColumnRef") ? scope.resolve(Reference(node)) : value(node, scope);
}

// Visits each node once, since a visit may edit the text.
Field Flow::value(Node node, const Scope& scope) {
  if (node.is("ColumnRef")) {
    Field field = scope.resolve(Reference(node));
    if (const Column* column = std::exchange(field.opened, nullptr)) {
      const std::size_t first = token_of(rewrite_.tokens, node);
      rewrite_.edits.insert_before(first, "CAST(");
      rewrite_.edits.insert_after(name_end(rewrite_.tokens, first) - 1, "AS " + column->type + ")");
    }
    return field;
  }
  if (node.is("SubLink")) return subquery(node, scope);
  if (node.is("A_Expr") && comparison(node, scope)) return {};
  if (node.is("NullTest")) {
    forgo_sealing(value(node["arg"], scope));
    return {};
  }
  node.for_each_child([&](std::string_view field, Node child) {
    const bool is_counted = field == "args" && counts_one_value(node);
    if (!is_counted && field != "partitionClause") return plain(child, scope);
    const bool is_compared = !is_counted || node["agg_distinct"].flag();
    for (const Node& item : child.items())
      (is_compared ? require_equality : forgo_sealing)(value(item, scope));
  });
  return {};
}

Field Flow::subquery(Node link, const Scope& scope) {
  const std::string_view kind = link["subLinkType"].text();
  const Fields outputs = query(link["subselect"], &scope);
  if (kind == "EXISTS_SUBLINK") return {};
  if (kind == "EXPR_SUBLINK" && outputs.size() == 1 && outputs[0].sealed != nullptr) {
    Field only = outputs[0];
    only.has_origin = false;
    return only;
  }
  const bool tests_equality = !link["operName"] || is_operator(link["operName"], {"=", "<>"});
  if (link["testexpr"] && tests_equality && outputs.size() == 1) {
    compare(outputs[0], link["testexpr"], scope);
  } else {
    plain(link["testexpr"], scope);
    use_plainly(outputs, "computed on");
  }
  return {};
}

bool Flow::comparison(Node node, const Scope& scope) {
  const std::string_view kind = node["kind"].text();
  if (!is_operator(node["name"], {"=", "<>"}) || !node["lexpr"]) return false;
  Node left = node["lexpr"];
  std::vector<Node> rights{node["rexpr"]};
  if (kind == "AEXPR_IN") {
    rights = node["rexpr"].items();
  } else if (is_one_of(kind, {"AEXPR_OP_ANY", "AEXPR_OP_ALL"}) && node["rexpr"].is("A_ArrayExpr")) {
    rights = node["rexpr"]["elements"].items();
  } else if (!is_one_of(kind, {"AEXPR_OP", "AEXPR_DISTINCT", "AEXPR_NOT_DISTINCT"})) {
    return false;
  } else if (is_input(left)) {
    std::swap(left, rights[0]);
  }
  const Field field = value(left, scope);
  for (const Node& right : rights) compare(field, right, scope);
  return true;
}

void Flow::compare(const Field& left, Node right, const Scope& scope) {
  if (left.sealed == nullptr || !is_input(right)) return compare(left, value(right, scope));
  require_equality(left);
  inputs_.seal(right, {.column = sealed_column(left), .is_compared = true});
}

void Flow::compare(const Field& left, const Field& right) {
  require_equality(left);
  require_equality(right);
  if (left.sealed == nullptr || right.sealed == nullptr) {
    return use_plainly({left, right}, "compared with a computed value or an unencrypted column");
  }
  if (left.sealed->slot->key != right.sealed->slot->key)
    throw beyond_engine(left, "compared with a column under another key");
  if (!are_joinable(left.sealed->value_type, right.sealed->value_type))
    throw beyond_engine(left, "compared with a column of another type");
}

void Flow::require_equality(const Field& field) {
  if (field.sealed == nullptr) return use_plainly(field);
  if (field.is_masked) throw beyond_engine(field, "compared through its mask");
  if (!field.sealed->slot->deterministic) throw beyond_engine(field, "compared, since it is randomized");
  if (!allows_equality(*field.sealed, true))
    throw beyond_engine(field, "compared, since equal values of its type can be stored differently");
}

}  // namespace trias::policy
