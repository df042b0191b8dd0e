#include "storage/extension/module/sql_calls.hpp"

#include "storage/extension/module/shared_state.hpp"
#include "storage/extension/module/sql_bodies.hpp"

extern "C" {
#include <access/transam.h>
#include <access/xact.h>
#include <catalog/pg_proc.h>
#include <catalog/pg_type.h>
#include <executor/executor.h>
#include <executor/tstoreReceiver.h>
#include <funcapi.h>
#include <storage/proc.h>
#include <tcop/tcopprot.h>
#include <tcop/utility.h>
#include <utils/datum.h>
#include <utils/lsyscache.h>
#include <utils/memutils.h>
#include <utils/snapmgr.h>
#include <utils/syscache.h>
}

namespace trias::extension {
namespace {

needs_fmgr_hook_type next_selection_hook = nullptr;
fmgr_hook_type next_call_hook = nullptr;

// What one call site keeps. The plans last no longer than the locks that making them took.
struct Site {
  MemoryContext memory;
  LocalTransactionId transaction;
  SubTransactionId subtransaction;

  const char* name;
  const char* text;
  const Oid* argument_types;
  bool is_read_only;
  List* plans;                // a list for each statement
  const PlannedStmt* result;  // null if the function returns void
  bool returns_row;           // and not the first column
  int running;                // the number of a statement, or 0

  TupleTableSlot* row;
  Tuplestorestate* rows;  // those still to be returned
};

void name_function(void* site_pointer) {
  const auto* site = static_cast<Site*>(site_pointer);
  if (site->running == 0) {
    errcontext("SQL function \"%s\" during startup", site->name);
  } else {
    errcontext("SQL function \"%s\" statement %d", site->name, site->running);
  }
}

void plan_statements(Site& site, const List* statements, bool has_result) {
  for (const List* queries : Each<List>{statements}) {
    List* plans = pg_plan_queries(const_cast<List*>(queries), site.text, CURSOR_OPT_PARALLEL_OK, nullptr);
    for (PlannedStmt* plan : Each<PlannedStmt>{plans}) {
      if (site.is_read_only && !CommandIsReadOnly(plan)) {
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("%s is not allowed in a non-volatile function", CreateCommandName(as_node(plan))));
      }
      if (plan->canSetTag && has_result) site.result = plan;
    }
    site.plans = lappend(site.plans, plans);
  }
}

// Returns false if the function is PostgreSQL's to run.
bool prepare(Site& site, FunctionCallInfo fcinfo) {
  HeapTuple function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
  if (function == nullptr) return false;
  const auto* definition = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
  site.name = NameStr(definition->proname);
  const SqlBody body = SqlBody::if_computing(function);
  if (body.statements == NIL) return false;
  SQLFunctionParseInfo* parameters =
      prepare_sql_fn_parse_info(function, fcinfo->flinfo->fn_expr, PG_GET_COLLATION());
  site.text = body.text;
  site.argument_types = parameters->argtypes;
  site.is_read_only = definition->provolatile != PROVOLATILE_VOLATILE;

  Oid type = InvalidOid;
  TupleDesc fields = nullptr;
  get_call_result_type(fcinfo, &type, &fields);
  List* statements = body.analyze(parameters);
  List* results = NIL;
  site.returns_row = check_sql_fn_retval(statements, type, fields, true, &results);
  if (type != VOIDOID) {
    if (!site.returns_row || fields == nullptr) fields = ExecCleanTypeFromTL(results);
    site.row = MakeSingleTupleTableSlot(
        site.returns_row ? BlessTupleDesc(CreateTupleDescCopy(fields)) : fields, &TTSOpsMinimalTuple);
  }
  plan_statements(site, statements, type != VOIDOID);
  site.transaction = MyProc->lxid;
  site.subtransaction = GetCurrentSubTransactionId();
  return true;
}

ParamListInfo arguments_of(FunctionCallInfo fcinfo, const Site& site) {
  ParamListInfo list = makeParamList(fcinfo->nargs);
  for (int number = 0; number < fcinfo->nargs; ++number) {
    const auto [value, null] = fcinfo->args[number];
    const Oid type = site.argument_types[number];
    list->params[number] = {MakeExpandedObjectReadOnly(value, null, get_typlen(type)), null, 0, type};
  }
  return list;
}

void execute(const Site& site, PlannedStmt* plan, ParamListInfo arguments, bool wants_all) {
  // Only a rule brings one in, and only NOTIFY.
  if (plan->commandType == CMD_UTILITY) {
    return ProcessUtility(plan, site.text, true, PROCESS_UTILITY_QUERY, arguments, nullptr, None_Receiver,
                          nullptr);
  }
  DestReceiver* receiver = None_Receiver;
  if (plan == site.result) {
    receiver = CreateDestReceiver(DestTuplestore);
    SetTuplestoreDestReceiverParams(receiver, site.rows, site.memory, true, nullptr, nullptr);
  }
  const bool stops_early =
      plan == site.result && !wants_all && plan->commandType == CMD_SELECT && !plan->hasModifyingCTE;
  QueryDesc* query =
      CreateQueryDesc(plan, site.text, GetActiveSnapshot(), InvalidSnapshot, receiver, arguments, nullptr, 0);
  ExecutorStart(query, 0);
  ExecutorRun(query, ForwardScanDirection, stops_early ? 1 : 0, true);
  ExecutorFinish(query);
  ExecutorEnd(query);
  FreeQueryDesc(query);
  receiver->rDestroy(receiver);
}

// A volatile function sees what came before each of its statements.
void run(Site& site, FunctionCallInfo fcinfo) {
  MemoryContext callers = MemoryContextSwitchTo(site.memory);
  site.rows = tuplestore_begin_heap(false, false, work_mem);
  MemoryContextSwitchTo(callers);
  ParamListInfo arguments = arguments_of(fcinfo, site);
  for (const List* plans : Each<List>{site.plans}) {
    ++site.running;
    if (!site.is_read_only) PushCopiedSnapshot(GetTransactionSnapshot());
    for (PlannedStmt* plan : Each<PlannedStmt>{plans}) {
      if (!site.is_read_only) {
        CommandCounterIncrement();
        UpdateActiveSnapshotCommandId();
      }
      execute(site, plan, arguments, fcinfo->flinfo->fn_retset);
    }
    if (!site.is_read_only) PopActiveSnapshot();
  }
}

void discard_rows(Datum site_pointer) {
  auto* site = reinterpret_cast<Site*>(DatumGetPointer(site_pointer));
  if (site->rows != nullptr) tuplestore_end(site->rows);
  site->rows = nullptr;
}

std::optional<NullableDatum> next_result(const Site& site) {
  if (site.row == nullptr || !tuplestore_gettupleslot(site.rows, true, false, site.row)) return std::nullopt;
  NullableDatum result{};
  if (site.returns_row) {
    result.value = ExecFetchSlotHeapTupleDatum(site.row);
  } else {
    result.value = slot_getattr(site.row, 1, &result.isnull);
    const FormData_pg_attribute& column = site.row->tts_tupleDescriptor->attrs[0];
    if (!result.isnull) result.value = datumCopy(result.value, column.attbyval, column.attlen);
  }
  // A row that was read back from a file is in the caller's memory, which may not last until the next call.
  ExecClearTuple(site.row);
  return result;
}

Site& fresh_site(FmgrInfo* function) {
  if (const auto* stale = static_cast<Site*>(function->fn_extra)) MemoryContextDelete(stale->memory);
  function->fn_extra = nullptr;
  MemoryContext memory = AllocSetContextCreate(function->fn_mcxt, "trias function", ALLOCSET_DEFAULT_SIZES);
  auto* site = static_cast<Site*>(MemoryContextAllocZero(memory, sizeof(Site)));
  site->memory = memory;
  function->fn_extra = site;
  return *site;
}

// Returns null if the function is PostgreSQL's to run.
Site* start_call(FunctionCallInfo fcinfo) {
  auto* site = static_cast<Site*>(fcinfo->flinfo->fn_extra);
  if (site != nullptr && site->rows != nullptr && fcinfo->flinfo->fn_retset) return site;
  // Rows are left in a scalar function's site only by an error.
  const bool is_ready = site != nullptr && site->rows == nullptr && site->transaction == MyProc->lxid &&
                        SubTransactionIsActive(site->subtransaction);
  if (!is_ready) site = &fresh_site(fcinfo->flinfo);
  site->running = 0;
  ErrorContextCallback context{error_context_stack, name_function, site};
  error_context_stack = &context;
  MemoryContext callers = MemoryContextSwitchTo(site->memory);
  const bool is_ours = is_ready || prepare(*site, fcinfo);
  MemoryContextSwitchTo(callers);
  if (is_ours) run(*site, fcinfo);
  error_context_stack = context.previous;
  if (!is_ours) return nullptr;
  if (fcinfo->flinfo->fn_retset) {
    RegisterExprContextCallback(castNode(ReturnSetInfo, fcinfo->resultinfo)->econtext, discard_rows,
                                PointerGetDatum(site));
  }
  return site;
}

Datum call(FunctionCallInfo fcinfo) {
  FmgrInfo* function = fcinfo->flinfo;
  auto* set = function->fn_retset ? NODE_IF(ReturnSetInfo, fcinfo->resultinfo) : nullptr;
  if (function->fn_retset && (set == nullptr || (set->allowedModes & SFRM_ValuePerCall) == 0))
    fail(ERRCODE_FEATURE_NOT_SUPPORTED, "set-valued function called in context that cannot accept a set");
  Site* site = start_call(fcinfo);
  if (site == nullptr) {
    MemoryContextDelete(static_cast<Site*>(function->fn_extra)->memory);
    function->fn_extra = nullptr;
    function->fn_addr = fmgr_sql;
    return fmgr_sql(fcinfo);
  }
  const std::optional<NullableDatum> result = next_result(*site);
  if (set != nullptr) set->isDone = result ? ExprMultipleResult : ExprEndResult;
  if (set != nullptr && !result)
    UnregisterExprContextCallback(set->econtext, discard_rows, PointerGetDatum(site));
  if (set == nullptr || !result) discard_rows(PointerGetDatum(site));
  fcinfo->isnull = !result || result->isnull;
  return result ? result->value : 0;
}

// Saying yes stops the planner from inlining the function, and sends its calls to the hook below.
bool wants_calls(Oid function) {
  if (next_selection_hook != nullptr && next_selection_hook(function)) return true;
  if (function < FirstNormalObjectId || !session_is_admitted()) return false;
  HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
  if (row == nullptr) return false;
  // The caller's memory may last as long as the session.
  MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "trias survey", ALLOCSET_SMALL_SIZES);
  MemoryContext callers = MemoryContextSwitchTo(scratch);
  const bool computes = SqlBody::if_computing(row).statements != NIL;
  MemoryContextSwitchTo(callers);
  MemoryContextDelete(scratch);
  ReleaseSysCache(row);
  return computes;
}

// A function with a SET clause or SECURITY DEFINER comes here unasked, so its first call decides again.
void around_call(FmgrHookEventType event, FmgrInfo* function, Datum* state) {
  if (next_call_hook != nullptr) next_call_hook(event, function, state);
  if (event == FHET_START && function->fn_addr == fmgr_sql && function->fn_extra == nullptr &&
      session_is_admitted())
    function->fn_addr = call;
}

}  // namespace

void install_call_hooks() {
  next_selection_hook = needs_fmgr_hook;
  needs_fmgr_hook = wants_calls;
  next_call_hook = fmgr_hook;
  fmgr_hook = around_call;
}

}  // namespace trias::extension
