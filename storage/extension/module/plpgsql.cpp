// PostgreSQL's own analysis of a statement fails where a sealed type lacks a cast, before any hook could
// help. So a statement that may meet a sealed value is given a plan before PL/pgSQL makes one. The plan is of
// an empty query and is marked stale, so the statement is still analysed only if it runs.
#include "storage/extension/module/plpgsql.hpp"

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/references.hpp"
#include "storage/extension/module/shared_state.hpp"
#include "storage/extension/module/unchanged_keys.hpp"

extern "C" {
#include <executor/spi_priv.h>
#include <plpgsql.h>
#include <tcop/utility.h>
#include <utils/lsyscache.h>
}

namespace trias::extension {
namespace {

using Frame = PLpgSQL_execstate;

PLpgSQL_plugin plugin;

void set_up_as_plpgsql(ParseState* parser, void* expression) {
  static ParserSetupHook set_up = nullptr;
  if (set_up == nullptr) {
    set_up = reinterpret_cast<ParserSetupHook>(
        load_external_function("$libdir/plpgsql", "plpgsql_parser_setup", true, nullptr));
  }
  set_up(parser, expression);
}

// PL/pgSQL doesn't use this hook, so it serves as a mark.
Node* mark_deferred(ParseState* /*parser*/, Param* /*parameter*/, Oid /*type*/, int32 /*typmod*/,
                    int /*location*/) {
  return nullptr;
}

void set_up_deferred(ParseState* parser, void* expression) {
  set_up_as_plpgsql(parser, expression);
  parser->p_coerce_param_hook = mark_deferred;
}

bool holds_sealed(const PLpgSQL_datum* datum) {
  if (datum->dtype == PLPGSQL_DTYPE_VAR)
    return sealed_behind(reinterpret_cast<const PLpgSQL_var*>(datum)->datatype->typoid) != nullptr;
  const auto* record = reinterpret_cast<const PLpgSQL_rec*>(datum);
  if (record->erh == nullptr) return has_sealed_field(record->rectypeid);
  return has_sealed_field(expanded_record_get_tupdesc(record->erh));
}

// With no names, it asks about any variable.
bool names_sealed_variable(const Frame* frame, const List* names) {
  for (const PLpgSQL_datum* datum : std::span(frame->datums, frame->ndatums)) {
    if (datum->dtype != PLPGSQL_DTYPE_VAR && datum->dtype != PLPGSQL_DTYPE_REC) continue;
    char* name = reinterpret_cast<const PLpgSQL_variable*>(datum)->refname;
    if ((names == NIL || list_member(names, makeString(name))) && holds_sealed(datum)) return true;
  }
  return false;
}

// A name that is no relation's may be a transition table's.
bool may_be_sealed(const RangeVar* name) {
  const Oid relation = relation_named(name);
  return relation == InvalidOid || has_sealed_field(get_rel_type_id(relation));
}

// The rest keep PL/pgSQL's fast path for simple expressions.
bool may_meet_sealed(Node* raw, Frame* frame) {
  if (raw == nullptr) return false;
  if (const auto* relation = NODE_IF(RangeVar, raw)) return may_be_sealed(relation);
  if (const auto* column = NODE_IF(ColumnRef, raw)) return names_sealed_variable(frame, column->fields);
  if (IsA(raw, ParamRef)) return names_sealed_variable(frame, NIL);
  return IsA(raw, RangeFunction) || raw_expression_tree_walker(raw, as_walker(may_meet_sealed), frame);
}

bool returns_nothing(Node* raw) {
  if (const auto* insert = NODE_IF(InsertStmt, raw)) return insert->returningList == NIL;
  if (const auto* update = NODE_IF(UpdateStmt, raw)) return update->returningList == NIL;
  if (const auto* deletion = NODE_IF(DeleteStmt, raw)) return deletion->returningList == NIL;
  return IsA(raw, MergeStmt) || IsA(raw, CreateTableAsStmt) || IsA(raw, DeclareCursorStmt);
}

void defer(Frame* frame, PLpgSQL_expr* expression, int cursor_options = CURSOR_OPT_PARALLEL_OK) {
  // PL/pgSQL sets `func` when it plans, so it also tells which expressions were looked at.
  if (expression == nullptr || expression->func != nullptr) return;
  expression->func = frame->func;
  const List* parsed = raw_parser(expression->query, expression->parseMode);
  Node* raw = list_length(parsed) == 1 ? linitial_node(RawStmt, parsed)->stmt : nullptr;
  if (raw == nullptr || !is_data_statement(query_within(raw)) || !may_meet_sealed(query_within(raw), frame))
    return;

  SPIPlanPtr plan = SPI_prepare_cursor("SELECT", 0, nullptr, cursor_options);
  if (plan == nullptr) return;
  auto* source = static_cast<CachedPlanSource*>(linitial(plan->plancache_list));
  source->query_string = MemoryContextStrdup(source->context, expression->query);
  source->commandTag = CreateCommandTag(raw);
  source->parserSetup = set_up_deferred;
  source->parserSetupArg = expression;
  if (returns_nothing(raw)) source->resultDesc = nullptr;  // so that it can't be a cursor's
  source->is_valid = false;
  plan->parse_mode = expression->parseMode;
  // Variables are passed only to an expression that is known to use one.
  MemoryContext callers = MemoryContextSwitchTo(frame->func->fn_cxt);
  expression->paramnos = bms_add_member(expression->paramnos, frame->found_varno);
  MemoryContextSwitchTo(callers);
  SPI_keepplan(plan);
  expression->plan = plan;
}

void defer(Frame* frame, std::initializer_list<PLpgSQL_expr*> expressions, const List* more = NIL) {
  for (PLpgSQL_expr* expression : expressions) defer(frame, expression);
  for (PLpgSQL_expr* expression : Each<PLpgSQL_expr>{more}) defer(frame, expression);
}

void defer_cursor(Frame* frame, int variable) {
  const auto* cursor = reinterpret_cast<PLpgSQL_var*>(frame->datums[variable]);
  defer(frame, cursor->cursor_explicit_expr, cursor->cursor_options);
}

#define ON(kind, type)                                              \
  if (auto* is = reinterpret_cast<PLpgSQL_stmt_##type*>(statement); \
      statement->cmd_type == PLPGSQL_STMT_##kind)

void begin_statement(Frame* frame, PLpgSQL_stmt* statement) {
  if (!session_is_admitted()) return;
  ON(ASSIGN, assign) defer(frame, is->expr, 0);
  ON(EXECSQL, execsql) defer(frame, is->sqlstmt);
  ON(PERFORM, perform) defer(frame, is->expr);
  ON(RETURN, return) {
    defer(frame, is->expr);
    const PLpgSQL_datum* returned = is->retvarno >= 0 ? frame->datums[is->retvarno] : nullptr;
    if (frame->trigdata != nullptr && returned != nullptr && returned->dtype == PLPGSQL_DTYPE_REC)
      keep_unchanged_keys(frame->trigdata, reinterpret_cast<const PLpgSQL_rec*>(returned)->erh);
  }
  ON(RETURN_NEXT, return_next) defer(frame, is->expr);
  ON(RETURN_QUERY, return_query) defer(frame, {is->query, is->dynquery}, is->params);
  ON(DYNEXECUTE, dynexecute) defer(frame, {is->query}, is->params);
  ON(DYNFORS, dynfors) defer(frame, {is->query}, is->params);
  ON(FORS, fors) defer(frame, is->query, CURSOR_OPT_NO_SCROLL);
  ON(FORC, forc) defer_cursor(frame, is->curvar);
  ON(FORI, fori) defer(frame, {is->lower, is->upper, is->step});
  ON(FOREACH_A, foreach_a) defer(frame, is->expr);
  ON(WHILE, while) defer(frame, is->cond);
  ON(EXIT, exit) defer(frame, is->cond);
  ON(ASSERT, assert) defer(frame, {is->cond, is->message});
  ON(BLOCK, block) {
    for (const int variable : std::span(is->initvarnos, is->n_initvars))
      defer(frame, reinterpret_cast<PLpgSQL_variable*>(frame->datums[variable])->default_val, 0);
  }
  ON(IF, if) {
    defer(frame, is->cond);
    for (const PLpgSQL_if_elsif* branch : Each<PLpgSQL_if_elsif>{is->elsif_list}) defer(frame, branch->cond);
  }
  ON(CASE, case) {
    defer(frame, is->t_expr);
    for (const PLpgSQL_case_when* branch : Each<PLpgSQL_case_when>{is->case_when_list})
      defer(frame, branch->expr);
  }
  ON(RAISE, raise) {
    defer(frame, {}, is->params);
    for (const PLpgSQL_raise_option* option : Each<PLpgSQL_raise_option>{is->options})
      defer(frame, option->expr);
  }
  ON(OPEN, open) {
    defer(frame, {is->dynquery}, is->params);
    defer(frame, is->query, is->cursor_options);
    defer_cursor(frame, is->curvar);
  }
}

// The routine that runs the statement itself, with at most SPI in between.
const Frame* calling_frame() {
  const ErrorContextCallback* context = error_context_stack;
  if (context != nullptr && context->callback != plugin.error_callback) context = context->previous;
  const bool found = context != nullptr && context->callback == plugin.error_callback;
  return found ? static_cast<const Frame*>(context->arg) : nullptr;
}

const PLpgSQL_expr* expression_of(const ParseState* parser) {
  if (parser->p_pre_columnref_hook == nullptr) return nullptr;
  ParseState model{};
  set_up_as_plpgsql(&model, nullptr);
  const bool found = parser->p_pre_columnref_hook == model.p_pre_columnref_hook;
  return found ? static_cast<const PLpgSQL_expr*>(parser->p_ref_hook_state) : nullptr;
}

// A query's row may be put in a record that is then returned. Opening fields for that does no harm if it
// isn't, whereas sealing them would apply a length.
TupleDesc plain_result(const Frame* frame) {
  if (!frame->retistuple || has_sealed_field(frame->fn_rettype)) return nullptr;
  if (const Oid relation = get_typ_typrelid(frame->fn_rettype)) return columns_of(relation);
  TupleDesc expected = frame->rsi != nullptr ? frame->rsi->expectedDesc : nullptr;
  return expected != nullptr && !has_sealed_field(expected) ? expected : nullptr;
}

}  // namespace

PlpgsqlPlace place_in_plpgsql(const ParseState* parser) {
  PlpgsqlPlace place{.is_deferred = parser->p_coerce_param_hook == mark_deferred};
  const PLpgSQL_expr* expression = expression_of(parser);
  if (expression != nullptr) place.mode = expression->parseMode;
  const Frame* frame = calling_frame();
  PLpgSQL_stmt* statement = frame != nullptr ? frame->err_stmt : nullptr;
  // Hooks that aren't PL/pgSQL's belong to an SQL function that the routine calls.
  if (statement == nullptr || (expression == nullptr && parser->p_post_columnref_hook != nullptr))
    return place;
  const bool is_dynamic =
      statement->cmd_type == PLPGSQL_STMT_DYNFORS || statement->cmd_type == PLPGSQL_STMT_DYNEXECUTE;
  if (expression != nullptr ? place.mode == RAW_PARSE_DEFAULT : is_dynamic) place.rows = plain_result(frame);
  ON(RETURN_QUERY, return_query) place.rows = is->query == expression ? frame->tuple_store_desc : nullptr;
  ON(RETURN, return) place.result = is->expr == expression ? frame->fn_rettype : InvalidOid;
  ON(RETURN_NEXT, return_next) place.result = is->expr == expression ? frame->fn_rettype : InvalidOid;
  return place;
}

// There is room for one plug-in, so a debugger that came first stays.
void install_plpgsql_plugin() {
  plugin.stmt_beg = begin_statement;
  void*& installed = *find_rendezvous_variable("PLpgSQL_plugin");
  if (installed == nullptr) installed = &plugin;
}

}  // namespace trias::extension
