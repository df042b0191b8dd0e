#include "policy/rewrite/whole_rows.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/rewrite/rewrite.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// A masked value needn't pass its domain's checks.
bool can_be_typed(const Viewer& viewer, const Relation& relation) {
  return relation.has_slot(true) && !relation.has_slot(false) &&
         std::ranges::none_of(relation.columns, [&](const Column& column) {
           return viewer.sight(column) == Sight::omitted || (column.domain && viewer.is_restricted(column));
         });
}

// These would only open again what the type's fields seal.
bool ignores_row_type(Node call) {
  const std::vector<std::string> name = call["funcname"].texts();
  return (name.size() == 1 || name.front() == "pg_catalog") &&
         is_one_of(name.back(), {"count", "to_json", "to_jsonb", "row_to_json", "json_agg", "jsonb_agg",
                                 "json_build_object", "jsonb_build_object"});
}

class RowFinder {
 public:
  explicit RowFinder(const Rewrite& rewrite) : rewrite_(rewrite) {
    for (const Use& use : rewrite.uses) {
      const Relation* relation = rewrite.viewer.resolve(use.range_var);
      if (relation != nullptr && can_be_typed(rewrite.viewer, *relation))
        typed_[token(use.range_var)] = relation;
    }
  }

  bool has_work() const { return !typed_.empty(); }

  void visit(Node node) {
    if (is_repeated_source(node)) return;
    if (node.is("ColumnRef")) return note(node);
    const std::size_t outer = in_scope_.size();
    for (const char* clause : {"fromClause", "usingClause"}) {
      for (const Node& item : node[clause].items()) enter(item);
    }
    enter(node["sourceRelation"]);
    enter(node["relation"]);
    note_places(node);
    node.for_each_child([&](std::string_view, Node child) { visit(child); });
    in_scope_.resize(outer);
  }

  std::map<std::size_t, WholeRow> found;

 private:
  struct Source {
    std::string_view alias;
    const Relation* relation = nullptr;
    bool renames_columns = false;
  };

  std::size_t token(Node node) const { return token_of(rewrite_.tokens, node); }

  void enter(Node item) {
    if (item.is("RangeTableSample")) return enter(item["relation"]);
    if (item.is("JoinExpr")) {
      enter(item["larg"]);
      enter(item["rarg"]);
    }
    if (!item["relname"] && !item["alias"]) return;
    const auto typed = item["relname"] ? typed_.find(token(item)) : typed_.end();
    in_scope_.push_back({alias_of(item), typed == typed_.end() ? nullptr : typed->second,
                         static_cast<bool>(item["alias"]["colnames"])});
  }

  // Null unless the value is a whole row of a relation that can be typed, or a call on one.
  const Source* source_of(Node value) const {
    if (!value.is("ColumnRef")) return nullptr;
    const Reference reference(value);
    const std::string_view alias = reference.length == 1 ? reference.name : reference.qualifier;
    const auto source = std::find_if(in_scope_.rbegin(), in_scope_.rend(),
                                     [&](const Source& each) { return each.alias == alias; });
    if (source == in_scope_.rend() || source->relation == nullptr) return nullptr;
    return reference.may_take_row(alias, *source->relation) ? &*source : nullptr;
  }

  static bool is_call(Node value) { return Reference(value).length > 1 && !is_star(value); }

  void spare(Node value) {
    if (value.is("ColumnRef") && !is_call(value)) spared_.insert(token(value));
  }

  void spare_stars(Node list) {
    for (const Node& item : list.items()) {
      const Node value = item.is("ResTarget") ? item["val"] : item;
      if (is_star(value)) spare(value);
    }
  }

  void note_places(Node node) {
    for (const char* list : {"targetList", "returningList", "values"}) spare_stars(node[list]);
    for (const Node& row : node["valuesLists"].items()) spare_stars(row);
    if (node.is("RowExpr")) spare_stars(node["args"]);
    // A name here may be a result's.
    for (const char* list : {"sortClause", "groupClause", "distinctClause"}) {
      for (const Node& key : node[list].items()) spare(key["node"] ? key["node"] : key);
    }
    if (node.is("NullTest")) spare(node["arg"]);
    if (node.is("FuncCall") && ignores_row_type(node)) {
      for (const Node& argument : node["args"].items()) spare(argument);
    }
    if (node.is("A_Indirection")) note_field(node["arg"], node["indirection"].items().at(0));
    if (node.is("A_Expr")) note_operands(node["lexpr"], node["rexpr"]);
    if (node.is("ResTarget") && !node["name"] && node["val"].is("ColumnRef"))
      results_.insert(token(node["val"]));
    if (node.is("TypeCast") && node["arg"].is("ColumnRef")) {
      casts_.insert(token(node["arg"]));
      if (node["typeName"]["names"].texts().back() == "text") spare(node["arg"]);
    }
  }

  void note_field(Node row, Node field) {
    const Source* source = source_of(row);
    if (source != nullptr &&
        (field.is("A_Star") || source->renames_columns || source->relation->column(field.text()) != nullptr))
      spare(row);
  }

  // Rows compare only if their fields have the same types, and opened ones do.
  void note_operands(Node left, Node right) {
    const auto is_opened = [&](Node value) {
      return value.is("RowExpr") || (source_of(value) != nullptr && !is_call(value));
    };
    if (!is_opened(left) || !is_opened(right)) return;
    spare(left);
    spare(right);
  }

  void note(Node value) {
    const Source* source = source_of(value);
    const std::size_t place = token(value);
    if (source == nullptr || spared_.contains(place) || (is_call(value) && source->renames_columns)) return;
    found.try_emplace(place, WholeRow{Reference(value), source->relation, results_.contains(place),
                                      casts_.contains(place)});
  }

  const Rewrite& rewrite_;
  std::map<std::size_t, const Relation*> typed_;  // by the token of its name
  std::vector<Source> in_scope_;                  // the innermost last
  std::set<std::size_t> spared_, results_, casts_;
};

}  // namespace

std::string WholeRow::typed(std::string_view record) const {
  const std::string row = fmt::format("trias.row_of({}, CAST(NULL AS {}))", record, relation->sql_name());
  if (reference.length > 1 && !reference.is_star())
    return fmt::format("({}).{}", row, quote_name(reference.name));
  // A result is named after the row, even through a cast.
  const std::string named =
      fmt::format("{} AS {}", row, quote_name(reference.length == 1 ? reference.name : reference.qualifier));
  return is_cast ? fmt::format("(SELECT {})", named) : names_result ? named : row;
}

std::map<std::size_t, WholeRow> find_whole_rows(const Rewrite& rewrite, Node statement) {
  RowFinder finder(rewrite);
  if (finder.has_work()) finder.visit(statement);
  return std::move(finder.found);
}

}  // namespace trias::policy
