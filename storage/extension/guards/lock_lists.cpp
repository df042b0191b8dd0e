// A serializable scan locks the pages and the hidden rows that it meets, and pg_locks spans all databases.
// The proxy filters it in a protected one. Here it loses the pages and rows of other databases.
#include "storage/extension/guards/guards.hpp"

extern "C" {
#include <catalog/pg_type.h>
#include <utils/fmgroids.h>
}

namespace trias::extension {
namespace {

constexpr AttrNumber database_column = 2;
constexpr AttrNumber page_column = 4;

bool lists_locks(Node* node, void* state) {
  if (node == nullptr) return false;
  const FuncExpr* call = NODE_IF(FuncExpr, node);
  return (call != nullptr && call->funcid == F_PG_LOCK_STATUS) || walk(node, lists_locks, state);
}

Expr* is_harmless(int scan) {
  auto* no_page = makeNode(NullTest);
  no_page->arg = &makeVar(scan, page_column, INT4OID, -1, InvalidOid, 0)->xpr;
  no_page->nulltesttype = IS_NULL;
  List* databases = lappend(NIL, makeVar(scan, database_column, OIDOID, -1, InvalidOid, 0));
  databases = lappend(databases, makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), MyDatabaseId, false, true));
  FuncExpr* is_here = makeFuncExpr(F_OIDEQ, BOOLOID, databases, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
  return make_orclause(lappend(lappend(NIL, no_page), is_here));
}

// These are the only two steps that call a function which returns a set.
void filter_locks(Plan* step) {
  FunctionScan* scan = NODE_IF(FunctionScan, step);
  List* calls = scan != nullptr ? scan->functions : IsA(step, ProjectSet) ? step->targetlist : NIL;
  if (!lists_locks(as_node(calls), nullptr) || superuser_arg(GetSessionUserId())) return;
  if (scan == nullptr || scan->funcordinality || list_length(calls) != 1) {
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("pg_lock_status can only stand alone in FROM"), errhint("Read pg_locks."));
  }
  step->qual = lcons(is_harmless(static_cast<int>(scan->scan.scanrelid)), step->qual);
}

}  // namespace

void guard_lock_lists(PlannedStmt* planned) { for_each_step(planned, filter_locks); }

}  // namespace trias::extension
