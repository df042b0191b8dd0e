#include "policy/rewrite/uses.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

class Finder {
 public:
  void visit(Node node, Use around) {
    if (is_repeated_source(node)) return;
    if (node.is("RangeVar")) return add(node, around);
    if (node.is("RangeTableSample")) {
      Use sampled = around;
      sampled.sample = node;
      add(node["relation"], sampled);
      visit(node["args"], around);
      return visit(node["repeatable"], around);
    }
    const bool writes = is_one_of(node.type(), {"InsertStmt", "UpdateStmt", "DeleteStmt", "MergeStmt"});
    // The arms of a set operation come without a type.
    if (writes || node["op"].text().starts_with("SETOP_")) around = Use{.statement = node};
    if (writes) uses.push_back({.range_var = node["relation"], .statement = node, .is_target = true});
    if (node.is("JoinExpr") && (node["alias"] || node["isNatural"].flag())) around.in_opaque_join = true;

    const std::vector<Node> queries = node["withClause"]["ctes"].items();
    enter(queries, node["withClause"]["recursive"].flag(), around);
    node.for_each_child([&](std::string_view field, Node child) {
      if (field != "withClause" && field != "lockingClause") visit(child, around);
    });
    for (const Node& query : queries) in_scope_.erase(in_scope_.find(query["ctename"].text()));
  }

  std::vector<Use> uses;

 private:
  // Each WITH query sees those before it; under RECURSIVE, all of them.
  void enter(const std::vector<Node>& queries, bool recursive, const Use& around) {
    for (const Node& query : queries) {
      if (!recursive) visit(query["ctequery"], around);
      in_scope_.insert(query["ctename"].text());
    }
    if (!recursive) return;
    for (const Node& query : queries) visit(query["ctequery"], around);
  }

  void add(Node range_var, Use use) {
    if (!range_var["schemaname"] && in_scope_.contains(range_var["relname"].text())) return;
    use.range_var = range_var;
    uses.push_back(use);
  }

  std::multiset<std::string_view> in_scope_;
};

}  // namespace

std::vector<Use> find_uses(Node statement) {
  Finder finder;
  finder.visit(statement, {});
  return std::move(finder.uses);
}

bool takes_whole_row(const References& references, const Use& use, const Relation& relation) {
  const auto is_bare_star = [](Node target) {
    return target["val"].is("ColumnRef") && target["val"]["fields"].items().at(0).is("A_Star");
  };
  return use.in_opaque_join || use.range_var["alias"]["colnames"] ||
         references.may_take_row(alias_of(use.range_var), relation) ||
         std::ranges::any_of(use.statement["targetList"].items(), is_bare_star) ||
         std::ranges::any_of(use.statement["returningList"].items(), is_bare_star);
}

bool is_repeated_source(Node node) { return node.is("MultiAssignRef") && node["colno"].integer() != 1; }

}  // namespace trias::policy
