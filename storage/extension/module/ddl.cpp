#include "storage/extension/module/ddl.hpp"

#include <utility>

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/shared_state.hpp"
#include "storage/extension/module/sql_bodies.hpp"

extern "C" {
#include <access/xact.h>
#include <catalog/namespace.h>
#include <parser/parse_type.h>
#include <tcop/utility.h>
#include <utils/lsyscache.h>
}

namespace trias::extension {
namespace {

ProcessUtility_hook_type next_utility_hook = nullptr;

struct DeferredView {
  const char* text;
  const ViewStmt* statement;
} deferred;

// Turns t.c%TYPE into the declared type.
void resolve_type_reference(TypeName* name) {
  if (name == nullptr || !name->pct_type || list_length(name->names) < 2 || list_length(name->names) > 4)
    return;
  List* table_name = list_truncate(list_copy(name->names), list_length(name->names) - 1);
  const Oid table = RangeVarGetRelid(makeRangeVarFromNameList(table_name), NoLock, true);
  const DeclaredType* sealed =
      sealed_behind(get_atttype(table, get_attnum(table, strVal(llast(name->names)))));
  if (sealed == nullptr) return;
  ereport(NOTICE,
          errmsg("type reference %s converted to %s", TypeNameToString(name), format_type_be(sealed->oid)));
  name->names = NIL;
  name->pct_type = false;
  name->typeOid = sealed->oid;
}

void resolve_type_references(Node* node) {
  if (node == nullptr) return;
  if (const auto* list = NODE_IF(List, node)) {
    for (Node* item : Each<Node>{list}) resolve_type_references(item);
  } else if (const auto* function = NODE_IF(CreateFunctionStmt, node)) {
    for (const FunctionParameter* parameter : Each<FunctionParameter>{function->parameters})
      resolve_type_reference(parameter->argType);
    resolve_type_reference(function->returnType);
  } else if (const auto* routine = NODE_IF(ObjectWithArgs, node)) {
    for (TypeName* type : Each<TypeName>{routine->objargs}) resolve_type_reference(type);
  }
}

// The part of a statement that may give routines' signatures.
Node* signatures_in(Node* statement) {
  if (const auto* drop = NODE_IF(DropStmt, statement)) return as_node(drop->objects);
  if (const auto* grant = NODE_IF(GrantStmt, statement)) return as_node(grant->objects);
  if (const auto* change = NODE_IF(AlterFunctionStmt, statement)) return as_node(change->func);
  if (const auto* change = NODE_IF(AlterOwnerStmt, statement)) return change->object;
  if (const auto* change = NODE_IF(AlterObjectSchemaStmt, statement)) return change->object;
  if (const auto* change = NODE_IF(RenameStmt, statement)) return change->object;
  if (const auto* comment = NODE_IF(CommentStmt, statement)) return comment->object;
  return IsA(statement, CreateFunctionStmt) ? statement : nullptr;
}

// The commands that give `child` the sealed types of its parent-to-be.
List* retypings(Oid parent, Oid child) {
  List* commands = NIL;
  const TupleDescData* wanted = columns_of(parent);
  const TupleDescData* present = columns_of(child);
  for (const FormData_pg_attribute& column : std::span(wanted->attrs, wanted->natts)) {
    const AttrNumber number = get_attnum(child, NameStr(column.attname));
    if (number <= 0 || sealed_behind(column.atttypid) == nullptr) continue;
    const FormData_pg_attribute& own = present->attrs[number - 1];
    const ColumnType from(own.atttypid, own.atttypmod);
    const ColumnType to(column.atttypid);
    if (own.atttypid == column.atttypid || from.declared != to.declared ||
        from.declared_typmod != to.declared_typmod)
      continue;
    auto* command = makeNode(AlterTableCmd);
    command->subtype = AT_AlterColumnType;
    command->name = pstrdup(NameStr(column.attname));
    command->def = as_node(makeColumnDef(command->name, column.atttypid, -1, own.attcollation));
    commands = lappend(commands, command);
  }
  return commands;
}

// As a statement of its own, so that it needs the same rights as if the client had sent it.
void seal_child(RangeVar* parent_name, RangeVar* child_name, const char* text) {
  const Oid parent = RangeVarGetRelid(parent_name, NoLock, true);
  const Oid child = RangeVarGetRelid(child_name, NoLock, true);
  if (!has_sealed_field(get_rel_type_id(parent)) || get_rel_type_id(child) == InvalidOid) return;
  auto* change = makeNode(AlterTableStmt);
  change->relation = copy_of(child_name);
  change->objtype = OBJECT_TABLE;
  change->cmds = retypings(parent, child);
  if (change->cmds == NIL) return;
  auto* statement = makeNode(PlannedStmt);
  statement->commandType = CMD_UTILITY;
  statement->utilityStmt = as_node(change);
  statement->stmt_location = -1;
  ProcessUtility(statement, text, false, PROCESS_UTILITY_QUERY, nullptr, nullptr, None_Receiver, nullptr);
  CommandCounterIncrement();
}

void seal_new_children(const AlterTableStmt* change, const char* text) {
  for (const AlterTableCmd* command : Each<AlterTableCmd>{change->cmds}) {
    if (command->subtype == AT_AttachPartition && change->objtype == OBJECT_TABLE)
      seal_child(change->relation, castNode(PartitionCmd, command->def)->name, text);
    if (command->subtype == AT_AddInherit)
      seal_child(castNode(RangeVar, command->def), change->relation, text);
  }
}

// A cached statement must not be changed, so this may return a copy.
PlannedStmt* prepare(PlannedStmt* statement, const char* text) {
  Node* utility = statement->utilityStmt;
  if (const auto* change = NODE_IF(AlterTableStmt, utility)) seal_new_children(change, text);
  if (signatures_in(utility) == nullptr && !IsA(utility, ViewStmt)) return statement;
  PlannedStmt* copy = copy_of(statement);
  resolve_type_references(signatures_in(copy->utilityStmt));
  if (auto* routine = NODE_IF(CreateFunctionStmt, copy->utilityStmt)) begin_creation(routine, text);
  if (auto* view = NODE_IF(ViewStmt, copy->utilityStmt)) {
    deferred = {text, copy_of(view)};
    view->query = as_node(makeNode(SelectStmt));
  }
  return copy;
}

void run_utility(PlannedStmt* statement, const char* text, bool read_only, ProcessUtilityContext context,
                 ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                 QueryCompletion* completion) {
  // An event trigger can run other statements in the middle of this one.
  const DeferredView outer_view = std::exchange(deferred, {});
  const Creation outer_creation = set_creation_aside();
  PG_TRY();
  {
    next_utility_hook(session_is_admitted() ? prepare(statement, text) : statement, text, read_only, context,
                      parameters, environment, destination, completion);
  }
  PG_FINALLY();
  {
    end_creation(outer_creation);
    deferred = outer_view;
  }
  PG_END_TRY();
}

}  // namespace

const ViewStmt* take_deferred_view(const char* text) {
  return deferred.text == text ? std::exchange(deferred, {}).statement : nullptr;
}

void install_ddl_hook() {
  next_utility_hook = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = run_utility;
  install_creation_hook();
}

}  // namespace trias::extension
