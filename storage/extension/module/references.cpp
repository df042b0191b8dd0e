#include "storage/extension/module/references.hpp"

#include "storage/extension/module/casts.hpp"

extern "C" {
#include <parser/analyze.h>
#include <parser/parse_expr.h>
#include <parser/parse_target.h>
}

namespace trias::extension {
namespace {

// The fields of a wrapper are the reference, the form of its cast, and the name that it gives a result.
bool is_wrapper(const ColumnRef* reference) {
  return list_length(reference->fields) == 3 && IsA(lsecond(reference->fields), Integer);
}

bool is_star(Node* raw) {
  if (const auto* column = NODE_IF(ColumnRef, raw)) return IsA(llast(column->fields), A_Star);
  const auto* field = NODE_IF(A_Indirection, raw);
  return field != nullptr && IsA(llast(field->indirection), A_Star);
}

bool is_reference(Node* raw) {
  if (const auto* column = NODE_IF(ColumnRef, raw)) return !is_star(raw) && !is_wrapper(column);
  const auto* field = NODE_IF(A_Indirection, raw);
  return field != nullptr && IsA(llast(field->indirection), String);
}

// In place, since PostgreSQL has no way to rebuild a raw tree.
void wrap(Node* reference, CoercionForm form) {
  static_assert(sizeof(ColumnRef) <= sizeof(A_Indirection));
  List* fields = lappend(lappend(NIL, copy_of(reference)), makeInteger(form));
  fields = lappend(fields, makeString(FigureColname(reference)));
  const ColumnRef wrapper{.type = T_ColumnRef, .fields = fields, .location = exprLocation(reference)};
  memcpy(static_cast<void*>(reference), &wrapper, sizeof wrapper);
}

bool selects_star(const SelectStmt* select) {
  if (select->op != SETOP_NONE) return selects_star(select->larg) || selects_star(select->rarg);
  for (const ResTarget* target : Each<ResTarget>{select->targetList}) {
    if (is_star(target->val)) return true;
  }
  return false;
}

class Wrapper {
 public:
  static bool visit(Node* raw, Wrapper* self) {
    // An upsert's arbiter must match an index as it is stored.
    if (raw == nullptr || IsA(raw, InferClause)) return false;
    self->enter(raw);
    raw_expression_tree_walker(raw, as_walker(visit), self);
    if (is_reference(raw) && !self->is_spared(raw)) wrap(raw, COERCE_IMPLICIT_CAST);
    return false;
  }

  // A star's columns stay sealed, and a recursive query needs the same types in both of its arms.
  void open_results(Node* raw) {
    auto* select = NODE_IF(SelectStmt, raw);
    if (select != nullptr && !selects_star(select)) opened_ = lappend(opened_, select);
  }

 private:
  // PostgreSQL searches recursive queries for each other's names, and wouldn't look inside a wrapper.
  bool is_spared(Node* reference) const {
    const auto* field = NODE_IF(A_Indirection, reference);
    const bool may_hold_query = field != nullptr && !IsA(field->arg, ColumnRef) && !IsA(field->arg, ParamRef);
    return (has_recursion_ && may_hold_query) || list_member_ptr(spared_, reference);
  }

  void enter(Node* raw) {
    if (const auto* with = NODE_IF(WithClause, raw)) has_recursion_ = has_recursion_ || with->recursive;
    if (auto* select = NODE_IF(SelectStmt, raw)) enter_select(select);
    if (auto* link = NODE_IF(SubLink, raw)) open_results(link->subselect);
    if (auto* cast = NODE_IF(TypeCast, raw)) spare(cast->arg);
    if (auto* test = NODE_IF(NullTest, raw)) spare(as_node(test->arg));
    if (auto* grouping = NODE_IF(GroupingFunc, raw)) spare_keys(grouping->args);
    if (auto* insert = NODE_IF(InsertStmt, raw)) spare_results(insert->returningList);
    if (auto* update = NODE_IF(UpdateStmt, raw)) spare_results(update->returningList);
    if (auto* deletion = NODE_IF(DeleteStmt, raw)) spare_results(deletion->returningList);
  }

  void enter_select(SelectStmt* select) {
    // These may name a result. If they don't, sealed values sort and group as plain ones do.
    for (const SortBy* key : Each<SortBy>{select->sortClause}) {
      // An operator that is named must be the declared type's.
      if (key->sortby_dir == SORTBY_USING) opened_ = lappend(opened_, select);
      if (key->sortby_dir != SORTBY_USING || names_result(select, key->node)) spare(key->node);
    }
    for (Node* key : Each<Node>{select->distinctClause}) spare(key);
    if (select->op != SETOP_NONE) {
      enter_arms(select);
    } else if (!list_member_ptr(opened_, select)) {
      spare_results(select->targetList);
    } else if (select->groupClause != NIL && select->distinctClause == NIL) {
      separate_results_from_keys(select);
    }
    spare_keys(select->groupClause);
  }

  void enter_arms(SelectStmt* select) {
    List*& arms = list_member_ptr(kept_, select) || selects_star(select) ? kept_ : opened_;
    arms = lappend(lappend(arms, select->larg), select->rarg);
  }

  // A primary key implies the other columns only if the column itself is grouped, and not a cast of it.
  // PostgreSQL would take a result for the key if its cast were implicit.
  static void separate_results_from_keys(SelectStmt* select) {
    for (int position = 0; position < list_length(select->groupClause); ++position) {
      void*& key = lfirst(list_nth_cell(select->groupClause, position));
      const auto* constant = NODE_IF(A_Const, key);
      const int number = constant != nullptr && IsA(&constant->val, Integer) ? constant->val.ival.ival : 0;
      if (number < 1 || number > list_length(select->targetList)) continue;
      Node* result = list_nth_node(ResTarget, select->targetList, number - 1)->val;
      if (IsA(result, ColumnRef)) key = copy_of(result);
    }
    for (const ResTarget* result : Each<ResTarget>{select->targetList}) {
      if (IsA(result->val, ColumnRef) && is_reference(result->val)) wrap(result->val, COERCE_EXPLICIT_CAST);
    }
  }

  static bool names_result(const SelectStmt* select, Node* raw) {
    const auto* column = NODE_IF(ColumnRef, raw);
    if (column == nullptr || list_length(column->fields) != 1) return false;
    for (const ResTarget* result : Each<ResTarget>{select->targetList}) {
      if (strcmp(result->name != nullptr ? result->name : FigureColname(result->val), FigureColname(raw)) ==
          0)
        return true;
    }
    return select->op != SETOP_NONE;
  }

  void spare(Node* raw) {
    if (is_reference(raw)) spared_ = lappend(spared_, raw);
  }

  void spare_results(const List* results) {
    for (const ResTarget* result : Each<ResTarget>{results}) spare(result->val);
  }

  void spare_keys(const List* keys) {
    for (Node* key : Each<Node>{keys}) {
      if (const auto* set = NODE_IF(GroupingSet, key)) spare_keys(set->content);
      if (const auto* row = NODE_IF(RowExpr, key)) spare_keys(row->args);
      spare(key);
    }
  }

  List* spared_ = NIL;  // references
  List* opened_ = NIL;  // queries whose results are computed on
  List* kept_ = NIL;    // arms of a set operation that has a star
  bool has_recursion_ = false;
};

// That of the routine's language, for the analysis under way.
PreParseColumnRefHook language_hook = nullptr;

Node* resolve(ParseState* parser, ColumnRef* reference) {
  if (!is_wrapper(reference)) return language_hook != nullptr ? language_hook(parser, reference) : nullptr;
  Node* value = transformExpr(parser, as_node(linitial(reference->fields)), parser->p_expr_kind);
  return as_declared(value, static_cast<CoercionForm>(intVal(lsecond(reference->fields))));
}

}  // namespace

bool is_data_statement(const Node* raw) {
  return IsA(raw, SelectStmt) || IsA(raw, InsertStmt) || IsA(raw, UpdateStmt) || IsA(raw, DeleteStmt) ||
         IsA(raw, MergeStmt) || IsA(raw, PLAssignStmt);
}

Node* query_within(Node* raw) {
  if (const auto* explain = NODE_IF(ExplainStmt, raw)) return query_within(explain->query);
  if (const auto* creation = NODE_IF(CreateTableAsStmt, raw)) return creation->query;
  const auto* cursor = NODE_IF(DeclareCursorStmt, raw);
  return cursor != nullptr ? cursor->query : raw;
}

Query* analyze_with_declared_types(const ParseState* like, RawStmt* statement, bool opens_results) {
  Node* raw = query_within(statement->stmt);
  Wrapper wrapper;
  if (opens_results) wrapper.open_results(raw);
  if (const auto* result = NODE_IF(ReturnStmt, raw)) Wrapper::visit(result->returnval, &wrapper);
  if (is_data_statement(raw)) Wrapper::visit(raw, &wrapper);

  ParseState* parser = make_parsestate(nullptr);
  parser->p_sourcetext = like->p_sourcetext;
  parser->p_queryEnv = like->p_queryEnv;
  parser->p_pre_columnref_hook = resolve;
  parser->p_post_columnref_hook = like->p_post_columnref_hook;
  parser->p_paramref_hook = like->p_paramref_hook;
  parser->p_coerce_param_hook = like->p_coerce_param_hook;
  parser->p_ref_hook_state = like->p_ref_hook_state;

  const PreParseColumnRefHook outer = language_hook;
  Query* volatile query = nullptr;
  language_hook = like->p_pre_columnref_hook;
  PG_TRY();
  {
    query = transformTopLevelStmt(parser, statement);
  }
  PG_FINALLY();
  {
    language_hook = outer;
  }
  PG_END_TRY();
  free_parsestate(parser);
  return query;
}

}  // namespace trias::extension
