// The target of a write can't be put in a subquery, so each way to read its columns is rewritten instead.
#include <fmt/format.h>

#include <algorithm>

#include "policy/rewrite/rewrite.hpp"
#include "policy/rewrite/row_label.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// How many values a new row is given; SIZE_MAX if the text doesn't say.
std::size_t width(const std::vector<Node>& values) {
  const auto expands = [](Node value) { return is_star(value.is("ResTarget") ? value["val"] : value); };
  return std::ranges::any_of(values, expands) ? SIZE_MAX : values.size();
}

std::size_t width(Node select) {
  if (select["larg"]) return width(select["larg"]);
  return width(select["valuesLists"] ? select["valuesLists"].items().at(0).items()
                                     : select["targetList"].items());
}

const ColumnRule* hidden_counterweight(const Viewer& viewer, const Column& column) {
  const auto found = std::ranges::find_if(column.weighed_against, [&](const ColumnRule* rule) {
    return viewer.subject.sight_of(*rule) != Sight::plain;
  });
  return found == column.weighed_against.end() ? nullptr : *found;
}

class Target {
 public:
  Target(Rewrite& rewrite, const Use& use, const Relation& relation)
      : rewrite_(rewrite),
        viewer_(rewrite.viewer),
        tokens_(rewrite.tokens),
        edits_(rewrite.edits),
        relation_(relation),
        statement_(use.statement),
        name_token_(token_of(tokens_, use.range_var)),
        alias_(alias_of(use.range_var)),
        qualifier_(quote_name(alias_) + ".") {}

  void protect_columns() {
    if (statement_.is("InsertStmt"))
      check_new_row(statement_["cols"].items(), width(statement_["selectStmt"]));
    check_arbiter(statement_["onConflictClause"]);
    for (const Node& clause : {statement_, statement_["onConflictClause"]}) {
      assignments(clause["targetList"]);
      expression(clause["whereClause"]);
    }
    expression(statement_["joinCondition"]);
    for (const Node& clause : statement_["mergeWhenClauses"].items()) {
      if (clause["matched"].flag()) {
        expression(clause["condition"]);
        assignments(clause["targetList"]);
      } else {
        check_new_row(clause["targetList"].items(), width(clause["values"].items()));
      }
    }
    for (const Node& target : statement_["returningList"].items()) list_item(target["val"]);
  }

  // From PostgreSQL 18 on, these are two more names for the target's real row.
  void check_old_and_new() const {
    NameSet taken{std::string(alias_)};
    for (const char* clause : {"fromClause", "usingClause"}) {
      for (const Node& item : statement_[clause].items()) taken.emplace(alias_of(item));
    }
    const References returned(statement_["returningList"]);
    for (const Reference& reference : returned.all()) {
      const bool is_bare = reference.length == 1;
      const std::string_view name = is_bare ? reference.name : reference.qualifier;
      if (!is_one_of(name, {"old", "new"}) || taken.contains(name) ||
          (is_bare && relation_.column(name) != nullptr))
        continue;
      throw unsupported(fmt::format("RETURNING can't use the name {} for {}, which has protected columns",
                                    name, relation_.display()),
                        "Read the row first, with SELECT ... FOR UPDATE.");
    }
  }

  // The engine tests an upsert's condition on the existing row before row security does.
  void guard_upsert() {
    if (relation_.is_view()) {
      throw unsupported(
          "ON CONFLICT DO UPDATE can't go through " + relation_.display() + ", a view of labelled rows",
          "Write to the table itself.");
    }
    const Node clause = statement_["onConflictClause"];
    if (!clause["whereClause"]) return;
    const std::size_t where =
        clause_end(tokens_, clause_end(tokens_, token_of(tokens_, clause), {"do"}), {"where"});
    edits_.insert_after(where, fmt::format("CASE WHEN {} THEN true ELSE (", verdict_is("n")));
    edits_.insert_after(clause_end(tokens_, where + 1, {"returning"}) - 1, ") END");
  }

  void guard_merge() {
    if (relation_.is_view()) throw unsupported("MERGE can't go through a view", "Write to the table itself.");
    std::size_t when = clause_end(tokens_, name_token_, {"when"});
    // Row security hides the target's rows from the join only if the statement reads one of its columns.
    edits_.insert_before(when, fmt::format("AND {} IS NOT NULL", label()));
    for (; tokens_.is(when, "when"); when = clause_end(tokens_, when + 1, {"when"})) {
      if (!tokens_.is(when + 1, "matched")) continue;
      // The engine would fail on a row that may be read but not written, where UPDATE passes over it.
      edits_.insert_after(when + 1, "AND " + verdict_is("w"));
      if (!tokens_.is(when + 2, "and")) continue;
      edits_.insert_after(when + 2, "(");
      edits_.insert_before(clause_end(tokens_, when + 3, {"then"}), ")");
    }
  }

 private:
  std::string label() const { return label_sql(relation_, viewer_.catalog.policy->labels, qualifier_); }

  std::string verdict_is(std::string_view verdict) const {
    return fmt::format("trias.verdict({}) OPERATOR(pg_catalog.=) '{}'", label(), verdict);
  }

  const Column* restricted(std::string_view name) const {
    const Column* column = relation_.column(name);
    return column != nullptr && viewer_.is_restricted(*column) ? column : nullptr;
  }

  void check_new_row(const std::vector<Node>& named, std::size_t values) const {
    for (const Node& target : named) {
      if (const Column* column = restricted(target["name"].text())) viewer_.check_insert(relation_, *column);
    }
    const std::size_t reached = named.empty() ? std::min(values, relation_.columns.size()) : 0;
    for (std::size_t index = 0; index < reached; ++index)
      viewer_.check_insert(relation_, relation_.columns[index]);
  }

  // An upsert on a masked key would tell which row holds a guessed value.
  void check_arbiter(Node clause) const {
    if (clause["action"].text() != "ONCONFLICT_UPDATE") return;
    const Node arbiter = clause["infer"];
    bool on_restricted = false;
    if (arbiter["conname"]) {
      const auto index = std::ranges::find(relation_.indexes, arbiter["conname"].text(), &Index::name);
      on_restricted =
          index == relation_.indexes.end() ||
          std::ranges::any_of(index->columns, [&](const std::string& name) { return restricted(name); });
    }
    arbiter.for_each_descendant([&](Node node) {
      const std::string_view name = node.is("ColumnRef") ? Reference(node).name : node["name"].text();
      on_restricted = on_restricted || restricted(name) != nullptr;
    });
    if (on_restricted) {
      throw denied(
          "ON CONFLICT DO UPDATE can't find a row of " + relation_.display() + " by a protected column",
          "Name a key made of columns that the account reads in full.");
    }
  }

  void assignments(Node list) {
    for (const Node& target : list.items()) {
      if (const Column* column = relation_.column(target["name"].text())) guard_assignment(target, *column);
      expression(target);
    }
  }

  Span assigned_value(Node target, const Refusal& otherwise) const {
    Node value = target["val"];
    const std::size_t name = token_of(tokens_, target);
    Span span{name + 2, clause_end(tokens_, name + 2, {",", "from", "where", "returning", "when"})};
    if (value.is("MultiAssignRef")) {
      const std::vector<Node> row = value["source"]["args"].items();
      if (!value["source"].is("RowExpr") || std::ssize(row) != value["ncolumns"].integer()) throw otherwise;
      span.end = token_of(tokens_, value["source"]);
      if (tokens_.is(span.end, "row")) ++span.end;
      const auto position = static_cast<std::size_t>(value["colno"].integer());
      for (std::size_t item = 0; item < position; ++item)
        span = {span.end + 1, clause_end(tokens_, span.end + 1, {","})};
      value = row.at(position - 1);
    }
    if (target["indirection"] || value.is("SetToDefault") || is_star(value)) throw otherwise;
    return span;
  }

  void guard_assignment(Node target, const Column& column) {
    if (viewer_.sight(column) == Sight::omitted) throw viewer_.hidden(relation_, column);
    const ColumnRule* hidden = hidden_counterweight(viewer_, column);
    if (!viewer_.is_restricted(column) && hidden == nullptr) return;
    const std::string cause =
        viewer_.is_restricted(column)
            ? "is masked for"
            : fmt::format("shares a check or a stored expression with {}, which is hidden from",
                          display_name(hidden->name));
    keep_if_unchanged(
        target, column,
        denied(fmt::format("column {} {} {}, and can't be changed", column_display(relation_, column), cause,
                           display_name(viewer_.subject.account())),
               "Leave it out, or assign the value that you read, which keeps the stored one."));
  }

  void keep_if_unchanged(Node target, const Column& column, const Refusal& changed) {
    const Span value = assigned_value(target, changed);
    // As text, since not every type has an equality; but 0 and 0.0 are one number.
    const std::string compared = column.category == 'N' ? column.type : "pg_catalog.text";
    const std::string stored = qualifier_ + quote_name(column.name);
    edits_.insert_before(value.first, "CASE WHEN CASE WHEN CAST(CAST((");
    edits_.insert_after(
        value.end - 1,
        fmt::format(
            ") AS {0}) AS {1}) IS NOT DISTINCT FROM CAST({2} AS {1}) THEN true ELSE {3} END THEN {4} END",
            column.type, compared, seen(column), refuse_sql(changed), stored));
  }

  std::string seen(const Column& column) const { return viewer_.seen(column, qualifier_); }

  void expression(Node node) {
    if (is_repeated_source(node)) return;
    if (node.is("ColumnRef")) return reference(Reference(node));
    if (node.is("SubLink")) {
      expression(node["testexpr"]);
      return subquery(node);
    }
    if (node.is("RowExpr")) {
      for (const Node& item : node["args"].items()) list_item(item, false);
      return;
    }
    node.for_each_child([&](std::string_view, Node child) { expression(child); });
  }

  bool is_other_table(const Reference& reference) const {
    return !is_one_of(reference.schema, {"", "pg_temp", relation_.schema});
  }

  void replace(const Reference& reference, std::string text) {
    const std::size_t first = token_of(tokens_, reference.node);
    rewrite_.replaced.insert(first);
    edits_.replace(first, first + 2 * reference.length - 1, std::move(text));
  }

  void reference(const Reference& reference) {
    if (is_other_table(reference)) return;
    if (const Column* column = relation_.column(reference.name);
        column != nullptr && viewer_.is_rewritten(*column) && reference.may_name(alias_, column->name)) {
      if (viewer_.sight(*column) == Sight::omitted) throw viewer_.hidden(relation_, *column);
      if (viewer_.is_masked_by_proxy(*column)) return;
      // A cast keeps the column's name, and lets an index serve.
      const bool only_opens = !viewer_.is_restricted(*column) && column->sorted_by.empty();
      replace(reference, only_opens
                             ? seen(*column)
                             : fmt::format("(SELECT {} AS {})", seen(*column), quote_name(column->name)));
    } else if (column != nullptr && reference.qualifier == "excluded" && statement_["onConflictClause"]) {
      if (column->slot != nullptr && column->slot->trusted)
        replace(reference, fmt::format("CAST(excluded.{} AS {})", quote_name(column->name), column->type));
    } else if (reference.may_take_row(alias_, relation_)) {
      replace(reference, whole_row(reference));
    }
  }

  std::string whole_row(const Reference& reference) {
    const auto select = [&](const std::string& value) {
      return fmt::format("(SELECT {} FROM {})", value, masked_row(true));
    };
    const auto row = rewrite_.whole_rows.find(token_of(tokens_, reference.node));
    if (row != rewrite_.whole_rows.end()) return row->second.typed(select(quote_name(alias_)));
    if (reference.length == 1) return select(quote_name(alias_));
    return select(reference.is_star() ? fmt::format("COALESCE({}*)", qualifier_)
                                      : qualifier_ + quote_name(reference.name));
  }

  // Inside, the alias still means the real row.
  std::string masked_row(bool whole) {
    return fmt::format("(SELECT {}) {}", stand_in_columns(rewrite_, relation_, alias_, qualifier_, whole),
                       quote_name(alias_));
  }

  // The subquery is set beside a masked row of the same name, which it finds first.
  void subquery(Node link) {
    const References inside(link["subselect"]);
    const bool whole = inside.may_take_row(alias_, relation_);
    bool exposed = whole;
    std::string decoys;
    for (const Column& column : relation_.columns) {
      if (!viewer_.is_rewritten(column) || !inside.may_name(alias_, column.name)) continue;
      exposed = true;
      // Twice, so that the bare name is an error rather than a way to the real row.
      if (viewer_.sight(column) == Sight::omitted)
        decoys += fmt::format(", NULL AS {0}, NULL AS {0}", quote_name(column.name));
    }
    if (!exposed) return;
    std::size_t open = token_of(tokens_, link);
    while (open < tokens_.size() &&
           (!tokens_.is(open, "(") || (open > token_of(tokens_, link) && tokens_.is(open - 1, "operator"))))
      ++open;
    if (!decoys.empty()) decoys = fmt::format(", (SELECT {}) \"trias hidden\"", decoys.substr(2));
    edits_.insert_after(
        open, fmt::format("SELECT \"trias subquery\".* FROM {}{}, LATERAL (", masked_row(whole), decoys));
    edits_.insert_before(tokens_.closing(open), ") \"trias subquery\"");
  }

  // In RETURNING and ROW(), a star stands for a list of columns.
  void list_item(Node value, bool named = true) {
    if (!value.is("ColumnRef")) return expression(value);
    const Reference star(value);
    if (!star.is_star() || is_other_table(star) || (star.length > 1 && star.qualifier != alias_))
      return reference(star);
    std::vector<std::string> items;
    for (const Column& column : relation_.columns) {
      if (viewer_.sight(column) == Sight::omitted) continue;
      items.push_back(named ? fmt::format("{} AS {}", seen(column), quote_name(column.name)) : seen(column));
    }
    if (star.length == 1) {
      for (const char* clause : {"fromClause", "usingClause"}) {
        for (const Node& item : statement_[clause].items()) add_star(item, items);
      }
    }
    replace(star, fmt::format("{}", fmt::join(items, ", ")));
  }

  void add_star(Node item, std::vector<std::string>& items) const {
    if (item.is("RangeVar") || item["alias"]) {
      items.push_back(quote_name(alias_of(item)) + ".*");
    } else if (item.is("JoinExpr") && !item["usingClause"] && !item["isNatural"].flag()) {
      add_star(item["larg"], items);
      add_star(item["rarg"], items);
    } else {
      throw unsupported(
          "RETURNING * can't be expanded here, beside the protected columns of " + relation_.display(),
          "List the columns, or give every item in FROM an alias.");
    }
  }

  Rewrite& rewrite_;
  const Viewer& viewer_;
  const Tokens& tokens_;
  Edits& edits_;
  const Relation& relation_;
  Node statement_;
  std::size_t name_token_;
  std::string_view alias_;
  std::string qualifier_;
};

}  // namespace

void protect_target(Rewrite& rewrite, const Use& use, const Relation& relation) {
  if (rewrite.viewer.must_expand(relation)) {
    throw unsupported(
        "view " + relation.display() + " computes on protected data, so this account can't write through it",
        "Write to the table itself.");
  }
  Target target(rewrite, use, relation);
  const auto is_protected = [](const Column& column) {
    return column.rule != nullptr || column.slot != nullptr;
  };
  if (std::ranges::any_of(relation.columns, is_protected)) target.check_old_and_new();
  const auto needs_care = [&](const Column& column) {
    return rewrite.viewer.is_rewritten(column) || hidden_counterweight(rewrite.viewer, column) != nullptr;
  };
  if (std::ranges::any_of(relation.columns, needs_care)) target.protect_columns();
  if (!relation.labelled) return;
  if (use.statement["onConflictClause"]["action"].text() == "ONCONFLICT_UPDATE") target.guard_upsert();
  if (use.statement.is("MergeStmt")) target.guard_merge();
}

}  // namespace trias::policy
