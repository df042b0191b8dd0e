// Puts a subquery in the place of a relation that is read.
#include <fmt/format.h>

#include <algorithm>

#include "policy/rewrite/introspection.hpp"
#include "policy/rewrite/rewrite.hpp"
#include "policy/rewrite/statistics.hpp"
#include "policy/rewrite/system_catalogs.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// The tokens of [ONLY] name [*] or ONLY (name), without the alias.
Span name_span(const Tokens& tokens, Node range_var) {
  const std::size_t name = token_of(tokens, range_var);
  const std::size_t end = name_end(tokens, name);
  if (range_var["inh"].flag()) return {name, tokens.is(end, "*") ? end + 1 : end};
  return tokens.is(name - 1, "(") ? Span{name - 2, end + 1} : Span{name - 1, end};
}

// Encloses the client's own words for the relation, and leaves its alias outside.
void enclose(Rewrite& rewrite, const Use& use, const std::string& opening, const std::string& closing) {
  const Tokens& tokens = rewrite.tokens;
  Span span = name_span(tokens, use.range_var);
  std::string alias = use.range_var["alias"] ? "" : "AS " + quote_name(alias_of(use.range_var));
  if (use.sample) {
    const std::size_t method = token_of(tokens, use.sample);
    if (alias.empty()) {
      alias = tokens.text().substr(tokens[span.end].begin, tokens[method - 2].end - tokens[span.end].begin);
      rewrite.edits.replace(span.end, method - 1, "");
    }
    span.end = tokens.closing(name_end(tokens, method)) + 1;
    if (use.sample["repeatable"]) span.end = tokens.closing(span.end + 1) + 1;
  }
  if (tokens.is(span.first - 1, "table")) rewrite.edits.replace(span.first - 1, span.first, "SELECT * FROM");
  rewrite.edits.insert_before(span.first, "(" + opening);
  rewrite.edits.insert_after(span.end - 1, fmt::format("{}) {}", closing, alias));
  rewrite.stand_ins.insert(alias_of(use.range_var));
}

// The column reference that a GROUP BY item stands for, if it does for one.
Node grouped_column(Rewrite& rewrite, const Relation& table, Node select, Node item) {
  const std::vector<Node> targets = select["targetList"].items();
  if (item.is("ColumnRef")) {
    const Reference name(item);
    const auto output =
        std::ranges::find(targets, name.name, [](Node target) { return target["name"].text(); });
    const bool is_output = name.length == 1 && table.column(name.name) == nullptr &&
                           output != targets.end() && (*output)["val"].is("ColumnRef");
    return is_output ? (*output)["val"] : item;
  }
  if (!item.is("A_Const")) return {};
  rewrite.depends_on_literals = true;
  const auto position = static_cast<std::size_t>(item["ival"]["ival"].integer());
  const Node value = position >= 1 && position <= targets.size() ? targets[position - 1]["val"] : Node();
  return value.is("ColumnRef") ? value : Node();
}

// A subquery has no primary key, so the columns that the key would have implied are listed after it.
void complete_grouping(Rewrite& rewrite, const Use& use, const Relation& table, bool whole_row) {
  const auto key = std::ranges::find_if(table.indexes, &Index::primary);
  const std::vector<Node> items = use.statement["groupClause"].items();
  if (key == table.indexes.end() || items.empty() || use.in_opaque_join || use.range_var["alias"]["colnames"])
    return;
  const std::string_view alias = alias_of(use.range_var);
  Node last;
  for (const std::string& name : key->columns) {
    const auto item = std::ranges::find_if(items, [&](Node each) {
      const Node column = grouped_column(rewrite, table, use.statement, each);
      return column && Reference(column).may_name(alias, name);
    });
    if (item == items.end() || rewrite.viewer.is_restricted(*table.column(name))) return;
    last = *item;
  }
  std::string implied;
  for (const Column& column : table.columns) {
    const bool has_equality =
        column.category != 'G' && !is_one_of(column.type_name, {"json", "xml", "_json", "_xml"});
    if (has_equality && rewrite.viewer.sight(column) != Sight::omitted &&
        (whole_row || rewrite.references.may_name(alias, column.name))) {
      implied += fmt::format(", {}.{}", quote_name(alias), quote_name(column.name));
    }
  }
  rewrite.edits.insert_after(name_end(rewrite.tokens, token_of(rewrite.tokens, last)) - 1, implied);
}

std::string protected_query(Rewrite& rewrite, const std::string& query) {
  const Tokens tokens(query);
  const ParseTree tree(tokens);
  Rewrite inner(rewrite.viewer, tokens, tree.statements().at(0));
  protect(inner);
  rewrite.hidden.merge(inner.hidden);
  return inner.edits.apply(tokens).text;
}

// The view itself stays, in a test that reads no rows, so that the engine checks the account's grant on it.
void expand_view(Rewrite& rewrite, const Use& use, const std::string& name, const std::string& definition) {
  if (!rewrite.tokens.standard_strings() && definition.contains('\\')) {
    throw unsupported("view " + name + " can't be read with standard_conforming_strings off", "Turn it on.");
  }

  enclose(rewrite, use,
          fmt::format("SELECT * FROM ({}) expanded WHERE NOT EXISTS (SELECT FROM",
                      protected_query(rewrite, definition)),
          "WHERE false)");
}

}  // namespace

void protect_read(Rewrite& rewrite, const Use& use, const Relation& relation) {
  if (rewrite.viewer.must_expand(relation))
    return expand_view(rewrite, use, relation.display(), relation.definition);
  const std::string_view alias = alias_of(use.range_var);
  const bool whole_row = takes_whole_row(rewrite.references, use, relation);
  const auto exposed = [&](const Column& column) {
    return rewrite.viewer.is_rewritten(column) &&
           (whole_row || rewrite.references.may_name(alias, column.name));
  };
  std::string where = rewrite.viewer.safeguards(relation, exposed);
  if (const auto condition = rewrite.conditions.extract(token_of(rewrite.tokens, use.range_var))) {
    where += (where.empty() ? "WHERE " : " AND ") + condition.mapped();
  } else if (std::ranges::none_of(relation.columns, exposed)) {
    return;
  }
  enclose(rewrite, use,
          fmt::format("SELECT {} FROM", stand_in_columns(rewrite, relation, alias, {}, whole_row)), where);
  complete_grouping(rewrite, use, relation, whole_row);
}

void show_system_catalog(Rewrite& rewrite, const Use& use) {
  const Catalog& catalog = rewrite.viewer.catalog;
  const std::string_view name = use.range_var["relname"].text();
  if (name == "columns" && use.range_var["schemaname"].text() == "information_schema") {
    if (may_show_slots(catalog, name))
      expand_view(rewrite, use, "information_schema.columns", catalog.builtins->columns_view);
  } else if (const auto stand_in = system_catalog_stand_in(rewrite, use)) {
    enclose(rewrite, use, stand_in->first, stand_in->second);
  }
}

void filter_statistics(Rewrite& rewrite, const Use& use) {
  const std::string_view view = use.range_var["relname"].text();
  if (use.is_target) throw denied(fmt::format("{} can only be read", view), "It describes protected tables.");
  const auto [opening, closing] = statistics_filter(view, rewrite.viewer.catalog);
  enclose(rewrite, use, opening, closing);
}

}  // namespace trias::policy
