#include "policy/catalog/views.hpp"

#include <algorithm>

#include "policy/catalog/references.hpp"
#include "policy/refusal.hpp"
#include "policy/sql/parser.hpp"

namespace trias::policy {
namespace {

// Masking after an outer join would put a value where the join left NULL.
bool masks_null(const ColumnRule* rule) {
  return rule != nullptr && rule->mask &&
         (rule->mask->kind == Mask::Kind::redact || rule->mask->kind == Mask::Kind::value);
}

bool passes_rows_through(Node select) {
  if (select["op"].text() != "SETOP_NONE" || select["distinctClause"]) return false;
  const auto by_position = [](Node item) { return item.is("A_Const") || item["node"].is("A_Const"); };
  return std::ranges::none_of(select["sortClause"].items(), by_position) &&
         std::ranges::none_of(select["groupClause"].items(), by_position);
}

class Tracer {
 public:
  Tracer(const Catalog& catalog, Relation& view, Node select)
      : catalog_(catalog), view_(view), select_(select), references_(select) {}

  void trace() {
    const std::vector<Node> targets = select_["targetList"].items();
    if (passes_rows_through(select_) && targets.size() == view_.columns.size()) {
      for (const Node& item : select_["fromClause"].items()) note_from_item(item, false);
      for (std::size_t index = 0; index < targets.size(); ++index) {
        const Node value = targets[index]["val"];
        if (value.is("ColumnRef")) outputs_[value["location"].integer()] = index;
      }
    }
    select_.for_each_descendant([&](Node node) {
      renames_columns_ =
          renames_columns_ || node["isNatural"].flag() || (node.is("JoinExpr") && node["alias"]);
    });
    select_.for_each_descendant([&](Node node) {
      if (!node.is("RangeVar")) return;
      const Relation* source = catalog_.find(node["schemaname"].text(), node["relname"].text());
      if (source != nullptr) trace_source(node, *source);
    });
  }

 private:
  void note_from_item(Node item, bool nullable) {
    ++from_items_;
    if (item.is("RangeVar")) nullable_[item["location"].integer()] = nullable;
    if (!item.is("JoinExpr")) return;
    const std::string_view type = item["jointype"].text();
    note_from_item(item["larg"], nullable || type == "JOIN_RIGHT" || type == "JOIN_FULL");
    note_from_item(item["rarg"], nullable || type == "JOIN_LEFT" || type == "JOIN_FULL");
  }

  void trace_source(Node range_var, const Relation& source) {
    const std::string_view alias = alias_of(range_var);
    const auto top_level = nullable_.find(range_var["location"].integer());
    const bool untraceable = renames_columns_ || range_var["alias"]["colnames"] ||
                             std::ranges::any_of(references_.all(), [&](const Reference& reference) {
                               return reference.may_take_row(alias, source);
                             });
    const bool is_traced = !untraceable && top_level != nullable_.end();
    std::multimap<const Column*, Column*> passed_on;
    for (const Column& column : source.columns) {
      bool is_computed_on = untraceable || references_.joins_using(column.name);
      bool is_used = is_computed_on;
      for (const Reference& reference : references_.all()) {
        if (!reference.may_name(alias, column.name)) continue;
        is_used = true;
        const auto output = outputs_.find(reference.node["location"].integer());
        if (is_traced && output != outputs_.end() && (reference.length > 1 || from_items_ == 1) &&
            !(top_level->second && masks_null(column.rule))) {
          passed_on.emplace(&column, &view_.columns[output->second]);
        } else {
          is_computed_on = true;
        }
      }
      if (is_computed_on && column.rule != nullptr) view_.computes_on.insert(column.rule);
      if (is_used) view_.computes_on.insert(column.sorted_by.begin(), column.sorted_by.end());
      // Any of the view's columns may be this one.
      if (is_used && (!is_traced || outputs_.empty())) {
        for (Column& output : view_.columns) output.weighed_against.insert_range(column.weighed_against);
      }
    }
    for (const auto& [column, output] : passed_on) {
      output->weighed_against.insert_range(column->weighed_against);
      if (column->rule != nullptr) pass_on(source, *column, *output, passed_on);
    }
  }

  void pass_on(const Relation& source, const Column& column, Column& output,
               const std::multimap<const Column*, Column*>& passed_on) {
    output.rule = column.rule;
    output.is_sort_key = column.is_sort_key;
    if (!column.is_sort_key) return;
    for (const auto& [other, other_output] : passed_on) {
      if (source.is_view() ? column.anchors.contains(other->name)
                           : other != &column && !other->sorted_by.contains(column.rule))
        output.anchors.insert(other_output->name);
    }
    if (output.anchors.empty()) view_.computes_on.insert(column.rule);
  }

  const Catalog& catalog_;
  Relation& view_;
  Node select_;
  References references_;
  std::map<std::int64_t, bool> nullable_;        // the outermost FROM's tables, by location
  std::map<std::int64_t, std::size_t> outputs_;  // bare columns in the select list, by location
  std::size_t from_items_ = 0;
  bool renames_columns_ = false;
};

void inherit(Relation& view, const Relation& source) {
  view.labelled = view.labelled || source.labelled;
  view.rules.insert(source.rules.begin(), source.rules.end());
  view.computes_on.insert(source.computes_on.begin(), source.computes_on.end());
  if (view.fault.empty()) view.fault = source.fault;
}

void trace_view(Catalog& catalog, Relation& view, std::map<std::uint32_t, bool>& finished) {
  if (const auto [entry, first_visit] = finished.try_emplace(view.oid, false); !first_visit) {
    if (!entry->second) view.fault = "view " + view.display() + " is defined in terms of itself";
    return;
  }
  bool source_bypasses = false;
  for (const std::uint32_t oid : view.sources) {
    const auto source = catalog.by_oid.find(oid);
    if (source == catalog.by_oid.end()) continue;
    if (source->second->is_view()) trace_view(catalog, *source->second, finished);
    inherit(view, *source->second);
    source_bypasses = source_bypasses || (source->second->is_view() && source->second->bypasses_labels);
  }
  view.bypasses_labels = source_bypasses || (view.bypasses_labels && view.labelled);
  try {
    const Tokens tokens(view.definition);
    const ParseTree tree(tokens);
    Tracer(catalog, view, tree.statements().at(0)).trace();
    view.definition.resize(tree.sources().at(0).size());
  } catch (const Refusal& refusal) {
    view.fault = "view " + view.display() + " can't be analysed: " + refusal.what();
  }
  finished[view.oid] = true;
}

}  // namespace

void trace_views(Catalog& catalog) {
  std::map<std::uint32_t, bool> finished;
  for (auto& [oid, relation] : catalog.by_oid) {
    if (relation->is_view()) trace_view(catalog, *relation, finished);
  }
}

}  // namespace trias::policy
