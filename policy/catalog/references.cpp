#include "policy/catalog/references.hpp"

#include <algorithm>

namespace trias::policy {

std::string_view alias_of(Node range_var) {
  return range_var["alias"] ? range_var["alias"]["aliasname"].text() : range_var["relname"].text();
}

Reference::Reference(Node column_ref) : node(column_ref) {
  const std::vector<Node> fields = column_ref["fields"].items();
  length = fields.size();
  name = fields.back().text();
  if (length > 1) qualifier = fields[length - 2].text();
  if (length > 2) schema = fields[length - 3].text();
}

bool Reference::may_take_row(std::string_view alias, const Relation& relation) const {
  if (length == 1) return name == alias && relation.column(name) == nullptr;
  return qualifier == alias && relation.column(name) == nullptr &&
         (relation.is_view() || std::ranges::count(system_columns, name) == 0);
}

References::References(Node tree) {
  tree.for_each_descendant([&](Node node) {
    if (node.is("ColumnRef")) {
      const Reference& reference = all_.emplace_back(node);
      distinct_.try_emplace({reference.qualifier, reference.name}, all_.size() - 1);
    } else if (node.is("JoinExpr")) {
      for (const Node& column : node["usingClause"].items()) using_.insert(column.text());
    }
  });
}

bool References::may_name(std::string_view alias, std::string_view column) const {
  return distinct_.contains({{}, column}) || distinct_.contains({alias, column}) || joins_using(column) ||
         (!added_.empty() && added_.contains({std::string(alias), std::string(column)}));
}

bool References::may_take_row(std::string_view alias, const Relation& relation) const {
  if (distinct_.contains({{}, alias})) return true;
  for (auto entry = distinct_.lower_bound({alias, {}});
       entry != distinct_.end() && entry->first.first == alias; ++entry) {
    if (all_[entry->second].may_take_row(alias, relation)) return true;
  }
  return false;
}

}  // namespace trias::policy
