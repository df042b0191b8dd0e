#include "storage/extension/module/analysis.hpp"

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/ddl.hpp"
#include "storage/extension/module/plpgsql.hpp"
#include "storage/extension/module/references.hpp"
#include "storage/extension/module/rows.hpp"
#include "storage/extension/module/shared_state.hpp"
#include "storage/extension/module/views.hpp"

extern "C" {
#include <catalog/pg_type.h>
#include <parser/analyze.h>
#include <tcop/utility.h>
#include <utils/lsyscache.h>
#include <utils/typcache.h>
}

namespace trias::extension {
namespace {

post_parse_analyze_hook_type next_analysis_hook = nullptr;

struct Search {
  bool in_routine;
  const List* results;  // those that may stay sealed
};

// A variable without a location is the parser's own, and a client's parameter is cast where it is used.
bool is_sealed_reference(Node* node, const Search& search) {
  const bool is_reference = IsA(node, FieldSelect) || (IsA(node, Param) && search.in_routine) ||
                            (IsA(node, Var) && castNode(Var, node)->location >= 0);
  return is_reference && sealed_behind(exprType(node)) != nullptr;
}

// What the node takes that may as well be sealed.
Node* indifferent_operand(Node* node, const Search& search) {
  if (const auto* call = NODE_IF(FuncExpr, node))
    return call->funcformat == COERCE_EXPLICIT_CAST ? as_node(linitial(call->args)) : nullptr;
  if (const auto* test = NODE_IF(NullTest, node)) return as_node(test->arg);
  if (const auto* cast = NODE_IF(CoerceViaIO, node)) return as_node(cast->arg);
  const auto* result = NODE_IF(TargetEntry, node);
  return result != nullptr && list_member_ptr(search.results, result) ? as_node(result->expr) : nullptr;
}

bool computes_on_sealed(Node* node, Search* search) {
  if (node == nullptr) return false;
  if (is_sealed_reference(node, *search)) return true;
  Node* operand = indifferent_operand(node, *search);
  if (operand != nullptr && is_sealed_reference(operand, *search)) node = operand;
  return walk(node, computes_on_sealed, search);
}

bool needs_second_analysis(const ParseState* parser, Query* query, bool opens_results) {
  if (query->commandType == CMD_UTILITY) query = UtilityContainsQuery(query->utilityStmt);
  if (query == nullptr) return false;
  const List* results = query->commandType == CMD_SELECT ? query->targetList : query->returningList;
  Search search{parser->p_post_columnref_hook != nullptr, opens_results ? NIL : results};
  return computes_on_sealed(as_node(query), &search);
}

// The text may hold several statements.
RawStmt* parse_again(const ParseState* parser, const Query* query, RawParseMode mode) {
  for (RawStmt* statement : Each<RawStmt>{raw_parser(parser->p_sourcetext, mode)}) {
    if (statement->stmt_location == query->stmt_location && statement->stmt_len == query->stmt_len)
      return statement;
  }
  return nullptr;
}

// The part of a statement that `query` was made from, if it is one that we can analyse.
Node* source_of(const Query* query, Node* raw) {
  if (query->commandType == CMD_UTILITY) {
    const bool selects_into = IsA(raw, SelectStmt) && IsA(query->utilityStmt, CreateTableAsStmt);
    return selects_into || nodeTag(raw) == nodeTag(query->utilityStmt) ? raw : nullptr;
  }
  if (const auto* prepared = NODE_IF(PrepareStmt, raw)) return prepared->query;
  if (const auto* copy = NODE_IF(CopyStmt, raw)) return copy->query;
  return is_data_statement(raw) ? raw : nullptr;
}

void replace(Query* query, const Query* by) {
  const uint64 id = query->queryId;
  *query = *by;
  query->queryId = id;
}

void analyze_again(const ParseState* parser, Query* query, const PlpgsqlPlace& place) {
  const bool opens_results = place.mode == RAW_PARSE_PLPGSQL_EXPR;
  RawStmt* statement = nullptr;
  if (place.is_deferred) {
    statement = linitial_node(RawStmt, raw_parser(parser->p_sourcetext, place.mode));
  } else if (needs_second_analysis(parser, query, opens_results)) {
    statement = parse_again(parser, query, place.mode);
    if (statement != nullptr) statement->stmt = source_of(query, statement->stmt);
  }
  if (statement != nullptr && statement->stmt != nullptr)
    replace(query, analyze_with_declared_types(parser, statement, opens_results));
}

void analyze_view(const ParseState* parser, Query* query, const ViewStmt* view) {
  RawStmt statement{T_RawStmt, view->query, query->stmt_location, query->stmt_len};
  replace(query, analyze_with_declared_types(parser, &statement, false));
  if (view->replace && query->commandType == CMD_SELECT) fit_to_replaced_view(query, view->view);
}

// PL/pgSQL takes a row only if each field has the very type of the result's.
void fit_to_routine(Query* query, const PlpgsqlPlace& place) {
  if (place.rows != nullptr) fit_results(query, place.rows);
  if (place.result == InvalidOid || get_typ_typrelid(place.result) == InvalidOid) return;
  auto* row = NODE_IF(RowExpr, linitial_node(TargetEntry, query->targetList)->expr);
  if (row != nullptr && row->row_typeid == RECORDOID)
    fit_fields(row, lookup_rowtype_tupdesc_copy(place.result, -1));
}

void after_analysis(ParseState* parser, Query* query, JumbleState* jumble) {
  if (next_analysis_hook != nullptr) next_analysis_hook(parser, query, jumble);
  // EXPLAIN calls this again, with a parser that analysed nothing.
  const bool is_fresh = query->commandType == CMD_UTILITY || parser->p_rtable == query->rtable;
  if (!is_fresh || !session_is_admitted()) return;
  if (const ViewStmt* view = take_deferred_view(parser->p_sourcetext))
    return analyze_view(parser, query, view);
  const PlpgsqlPlace place = place_in_plpgsql(parser);
  analyze_again(parser, query, place);
  if (query->commandType == CMD_UTILITY) return;
  fit_to_routine(query, place);
  // The planner's hook doesn't see the body of an SQL function that it inlines.
  if (parser->p_post_columnref_hook != nullptr) quote_json_fields(query);
}

}  // namespace

void install_analysis_hooks() {
  next_analysis_hook = post_parse_analyze_hook;
  post_parse_analyze_hook = after_analysis;
  install_plpgsql_plugin();
}

}  // namespace trias::extension
