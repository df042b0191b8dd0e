#include "policy/watch/probes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

constexpr std::size_t max_anchors = 90;  // a function takes 100 arguments

// The engine runs the sub-select once, when a row first needs it. It never runs COALESCE's second argument,
// which only makes the probe costly, and so last, and ties it to the anchors' tables, and so to their join.
std::string probe_sql(const WatchRule& rule, const std::string& condition, const std::string& anchors) {
  return fmt::format(
      "COALESCE(CASE WHEN {} THEN (SELECT trias.audit('{}', 0)) ELSE true END, "
      "trias.audit('', pg_catalog.num_nulls({})))",
      condition, rule.token, anchors);
}

// The FROM that opens the list in which this token stands.
std::optional<std::size_t> opening_from(const Tokens& tokens, std::size_t token) {
  for (std::size_t depth = 0; token-- > 0;) {
    if (tokens.is(token, ")")) ++depth;
    if (tokens.is(token, "(") && depth > 0) --depth;
    if (depth > 0 || !tokens.is(token, "from") || is_label(tokens, token)) continue;
    const bool is_other =
        tokens.is(token - 1, "distinct") || (tokens.is(token - 1, "rows") && tokens.is(token + 1, "("));
    if (!is_other || is_label(tokens, token - 1)) return token;
  }
  return std::nullopt;
}

// The next WHERE, or else the end of what a WHERE could follow.
std::size_t next_clause(const Tokens& tokens, std::size_t token) {
  for (;; ++token) {
    token = clause_end(tokens, token,
                       {"where", "group", "having", "window", "order", "limit", "offset", "fetch", "for",
                        "union", "intersect", "except", "returning", "on", "with"});
    const bool goes_on = (tokens.is(token, "on") && !tokens.is(token + 1, "conflict")) ||
                         (tokens.is(token, "with") && !is_one_of(tokens, token + 1, {"data", "no"})) ||
                         (tokens.is(token, "for") && tokens.is(token - 1, "collation"));
    if (!goes_on) return token;
  }
}

// Column references that a query makes itself, and that would also hold in its WHERE.
class Anchors {
 public:
  explicit Anchors(Node query) {
    for (const Node& item : query["fromClause"].items()) add_joins(item);
    add(query["whereClause"], 1);
    add(query["targetList"], 1);
  }
  std::string sql() const { return fmt::format("{}", fmt::join(texts_, "")); }

 private:
  void add_joins(Node item) {
    if (!item.is("JoinExpr") || item["alias"]) return;
    add(item["quals"], 2);  // a bare name could be ambiguous outside its join
    add_joins(item["larg"]);
    add_joins(item["rarg"]);
  }

  void add(Node node, std::size_t shortest) {
    if (node.is("SubLink")) return add(node["testexpr"], shortest);
    if (!node.is("ColumnRef"))
      return node.for_each_child([&](std::string_view, Node child) { add(child, shortest); });
    const Reference reference(node);
    if (reference.is_star() || reference.length < shortest || texts_.size() == max_anchors) return;
    if (reference.length == 1) texts_.insert(", " + quote_name(reference.name));
    if (reference.length == 2)
      texts_.insert(fmt::format(", {}.{}", quote_name(reference.qualifier), quote_name(reference.name)));
  }

  std::set<std::string> texts_;
};

bool joins(Node query) {
  const std::vector<Node> items = query["fromClause"].items();
  return items.size() > 1 || (items.size() == 1 && (items[0].is("JoinExpr") || query.is("UpdateStmt")));
}

}  // namespace

Probes::Clause* Probes::clause_for(const Use& use) {
  const Node query = use.statement;
  if (const auto known = clauses_.find(query); known != clauses_.end()) return &known->second;
  if (is_one_of(query.type(), {"InsertStmt", "MergeStmt", "CopyStmt"}) ||
      query["whereClause"].is("CurrentOfExpr"))
    return nullptr;
  const std::size_t name = token_of(tokens_, use.range_var);
  std::optional<std::size_t> start = use.is_target ? name : opening_from(tokens_, name);
  if (!start) return nullptr;
  Clause clause{.where = next_clause(tokens_, *start + 1)};
  clause.end = tokens_.is(clause.where, "where") ? next_clause(tokens_, clause.where + 1) : clause.where;
  if (joins(query)) clause.anchors = Anchors(query).sql();
  return &clauses_.emplace(query, std::move(clause)).first->second;
}

bool Probes::is_restricted(const Encounter& encounter, const std::string& column) const {
  const Column* guarded = encounter.guarded != nullptr ? encounter.guarded->column(column) : nullptr;
  return guarded != nullptr && viewer_->is_restricted(*guarded);
}

bool Probes::add(const Encounter& encounter, const Source& source, const WatchRule& rule) {
  const Use& use = encounter.use;
  const std::size_t name = token_of(tokens_, use.range_var);
  const bool is_whole_query =
      tokens_.is(name - 1, "table") || tokens_.is(name - 2, "table") || tokens_.is(name - 3, "table");
  if (use.in_opaque_join || use.range_var["alias"]["colnames"] || is_whole_query) return false;
  if (encounter.guarded != nullptr && viewer_->must_expand(*encounter.guarded)) return false;

  NameSet needed;
  for (const std::string& column : rule.condition.columns()) {
    if (!source.passes.contains(column)) return false;
    needed.insert(source.passes.at(column));
  }
  // A probe that named no column would be tested before any row is found.
  if (needed.empty() && encounter.read.empty()) return false;
  if (needed.empty()) needed.insert(*encounter.read.begin());
  const bool is_inner = !use.is_target && std::ranges::any_of(needed, [&](const std::string& column) {
    return is_restricted(encounter, column);
  });
  Clause* clause = clause_for(use);
  if (clause == nullptr) return false;

  const std::string alias(alias_of(use.range_var));
  const std::string qualifier = is_inner ? "" : quote_name(alias) + ".";
  const std::string condition = rule.condition.sql([&](const std::string& column) {
    const std::string& own = source.passes.at(column);
    return fmt::format("CAST({}{} AS {})", qualifier, quote_name(own), encounter.watched->column(own)->type);
  });
  const std::string anchor = qualifier + quote_name(*needed.begin());
  if (is_inner) {
    ProbeNeeds::Inner& inner = needs_.inner[name];
    inner.condition += (inner.rules.empty() ? "" : " AND ") + probe_sql(rule, condition, anchor);
    inner.rules.insert(rule.number);
    return true;
  }
  for (const std::string& column : needed) needs_.columns.emplace(alias, column);
  clause->probes.insert(probe_sql(rule, condition, anchor + clause->anchors));
  return true;
}

void Probes::write(Edits& edits) const {
  for (const auto& [query, clause] : clauses_) {
    if (clause.probes.empty()) continue;
    const bool has_where = clause.where != clause.end;
    if (has_where) edits.insert_after(clause.where, "(");
    edits.end_clause(clause.end - 1,
                     fmt::format("{} {}", has_where ? ") AND" : "WHERE", fmt::join(clause.probes, " AND ")));
  }
}

}  // namespace trias::policy
