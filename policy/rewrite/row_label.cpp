#include "policy/rewrite/row_label.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/catalog/references.hpp"
#include "policy/refusal.hpp"
#include "policy/sql/edits.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

Refusal bad_expression(std::string_view cause) {
  return {
      "42P17", fmt::format("label_from {}", cause),
      "Write an expression over the row's own columns with built-in functions, such as 'public:' || city."};
}

// label_from, as the one expression of a query.
class Expression {
 public:
  explicit Expression(const RowRule& rule)
      : query_(fmt::format("SELECT ({}\n)", rule.label_from)), tokens_(query_), tree_(parse(tokens_)) {
    if (tokens_.irregular() || tokens_.closing(1) + 1 != tokens_.size())
      throw bad_expression("is not one expression");
    root().for_each_descendant([](Node node) { check(node); });
  }

  Node root() const { return tree_.statements().at(0); }
  const Tokens& tokens() const { return tokens_; }

 private:
  static ParseTree parse(const Tokens& tokens) {
    try {
      return ParseTree(tokens);
    } catch (const Refusal& refusal) {
      throw bad_expression(fmt::format("can't be read: {}", refusal.what()));
    }
  }

  static void check(Node node) {
    if (node.is("SubLink")) throw bad_expression("can't have a subquery");
    if (node.is("ParamRef") || node.is("SQLValueFunction"))
      throw bad_expression("must depend on the row alone");
    if (node.is("ColumnRef") && Reference(node).length > 1)
      throw bad_expression("must name columns without their table");
    if (node.is("A_Indirection") && node["indirection"].items().at(0).is("String")) {
      throw bad_expression("can't select a field");
    }
    for (const char* field : {"funcname", "name", "names"}) {
      const std::vector<std::string> name = node[field].texts();
      if (name.size() > 1 && name[0] != "pg_catalog") throw bad_expression("can use only what is built in");
    }
    const std::vector<std::string> function = node["funcname"].texts();
    const bool varies =
        !function.empty() && (function.back().starts_with("pg_") || function.back().starts_with("current_") ||
                              is_one_of(function.back(), {"now", "random", "nextval", "set_config"}));
    if (varies || (!function.empty() && is_closed_function(function.back()))) {
      throw bad_expression("must depend on the row alone, but calls " + function.back());
    }
  }

  std::string query_;
  Tokens tokens_;
  ParseTree tree_;
};

}  // namespace

NameSet label_inputs(const RowRule& rule) {
  if (rule.label_from.empty()) return {rule.label_column};
  const Expression expression(rule);
  NameSet names;
  const References references(expression.root());
  for (const Reference& reference : references.all()) names.emplace(reference.name);
  return names;
}

const Column& label_input(const Relation& table, std::string_view policy_name) {
  const auto column = std::ranges::find(table.columns, policy_name, &Column::policy_name);
  const std::string name = display_name(policy_name);
  if (column == table.columns.end()) {
    std::vector<std::string> names;
    names.reserve(table.columns.size());
    for (const Column& each : table.columns) names.push_back(display_name(each.name));
    throw Refusal("42703", fmt::format("{} has no column {} to take its labels from", table.display(), name),
                  suggest(name, names));
  }
  if (column->rule != nullptr) {
    throw Refusal("42P17", fmt::format("row labels can't come from {}, a protected column", name),
                  "Which rows an account sees would reveal its values.");
  }
  if (column->generated) {
    throw Refusal("42P17", fmt::format("row labels can't come from {}, a generated column", name),
                  "Give its expression as label_from.");
  }
  return *column;
}

std::string own_label_sql(const Relation& table, std::string_view qualifier) {
  const RowRule& rule = table.rule->rows.value();
  if (rule.label_from.empty()) {
    const Column& column = label_input(table, rule.label_column);
    if (column.domain || !is_one_of(column.type_name, {"text", "varchar"})) {
      throw Refusal(
          "42804",
          fmt::format("the label column {} is not of type text or varchar", display_name(column.name)),
          "Change its type, or use label_from with a cast.");
    }
    return fmt::format("{}{}", qualifier, quote_name(column.name));
  }
  const Expression expression(rule);
  const References references(expression.root());
  Edits edits;
  edits.replace(0, 1, "CAST(");
  for (const Reference& reference : references.all()) {
    const std::size_t token = token_of(expression.tokens(), reference.node);
    edits.replace(token, token + 1,
                  fmt::format("{}{}", qualifier, quote_name(label_input(table, reference.name).name)));
  }
  return edits.apply(expression.tokens()).text + " AS pg_catalog.text)";
}

std::string label_sql(const Relation& table, const LabelScheme& labels, std::string_view qualifier) {
  const RowRule& rule = table.rule->rows.value();
  std::string label = own_label_sql(table, qualifier);
  if (rule.label_from.empty() || !rule.unlabelled) return label;
  return fmt::format("trias.label_or({}, {})", label, quote_literal(labels.text(*rule.unlabelled)));
}

}  // namespace trias::policy
