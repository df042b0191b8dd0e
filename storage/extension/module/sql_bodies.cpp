#include "storage/extension/module/sql_bodies.hpp"

#include <utility>

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/references.hpp"

extern "C" {
#include <access/htup_details.h>
#include <access/table.h>
#include <access/xact.h>
#include <catalog/dependency.h>
#include <catalog/indexing.h>
#include <catalog/objectaccess.h>
#include <catalog/pg_language.h>
#include <catalog/pg_proc.h>
#include <catalog/pg_type.h>
#include <funcapi.h>
#include <parser/parse_target.h>
#include <parser/parse_type.h>
#include <parser/parser.h>
#include <tcop/tcopprot.h>
#include <utils/guc.h>
#include <utils/lsyscache.h>
#include <utils/rel.h>
#include <utils/syscache.h>
}

namespace trias::extension {
namespace {

class Survey {
 public:
  void add_row_type(Oid type) {
    if (!has_sealed_field(type)) return;
    const TupleDescData* row = columns_of(get_typ_typrelid(type));
    for (const FormData_pg_attribute& column : std::span(row->attrs, row->natts)) {
      if (sealed_behind(column.atttypid) != nullptr)
        names_ = lappend(names_, makeString(pstrdup(NameStr(column.attname))));
    }
  }

  bool finds_computation(const List* statements) {
    List* roots = NIL;
    for (Node* statement : Each<Node>{statements}) {
      if (!is_data_statement(statement) && !IsA(statement, ReturnStmt)) return false;
      roots =
          lappend(roots, IsA(statement, ReturnStmt) ? castNode(ReturnStmt, statement)->returnval : statement);
    }
    add_tables(as_node(roots), this);
    return names_ != NIL && computes(as_node(roots), this);
  }

 private:
  static bool add_tables(Node* raw, Survey* self) {
    if (const auto* name = NODE_IF(RangeVar, raw)) self->add_row_type(get_rel_type_id(relation_named(name)));
    return raw_expression_tree_walker(raw, as_walker(add_tables), self);
  }

  static bool computes(Node* raw, Survey* self) {
    if (raw == nullptr) return false;
    if ((IsA(raw, ColumnRef) || IsA(raw, A_Indirection)) && !list_member_ptr(self->harmless_, raw) &&
        list_member(self->names_, makeString(FigureColname(raw))))
      return true;
    // A frame's offset is added to the sort key.
    if (const auto* window = NODE_IF(WindowDef, raw); window && (window->startOffset || window->endOffset))
      return true;
    self->note_harmless(raw);
    // The results of these are computed on in turn.
    const bool nests =
        IsA(raw, SubLink) || (IsA(raw, SelectStmt) && castNode(SelectStmt, raw)->op != SETOP_NONE);
    self->depth_ += nests ? 1 : 0;
    const bool found = raw_expression_tree_walker(raw, as_walker(computes), self);
    self->depth_ -= nests ? 1 : 0;
    return found;
  }

  void note_harmless(Node* raw) {
    const auto add = [&](void* operand) { harmless_ = lappend(harmless_, operand); };
    if (const auto* cast = NODE_IF(TypeCast, raw)) add(cast->arg);
    if (const auto* test = NODE_IF(NullTest, raw)) add(test->arg);
    if (const auto* key = NODE_IF(SortBy, raw); key != nullptr && key->useOp == NIL) add(key->node);
    if (const auto* result = NODE_IF(ResTarget, raw); result != nullptr && !result->name && depth_ == 0)
      add(result->val);
    if (const auto* operation = NODE_IF(A_Expr, raw); operation != nullptr && is_comparison(operation)) {
      add(operation->lexpr);
      add(operation->rexpr);
    }
  }

  static bool is_comparison(const A_Expr* operation) {
    const std::string_view symbol = strVal(llast(operation->name));
    if (operation->kind != AEXPR_OP) return operation->kind == AEXPR_IN || operation->kind == AEXPR_BETWEEN;
    return symbol == "=" || symbol == "<>" || symbol == "<" || symbol == "<=" || symbol == ">" ||
           symbol == ">=";
  }

  List* names_ = NIL;  // of sealed columns
  List* harmless_ = NIL;
  int depth_ = 0;
};

Query* analyze_statement(Node* raw, const char* text, SQLFunctionParseInfo* parameters) {
  ParseState like{.p_sourcetext = text};
  sql_fn_parser_setup(&like, parameters);
  auto* statement = makeNode(RawStmt);
  statement->stmt = raw;
  return analyze_with_declared_types(&like, statement, false);
}

object_access_hook_type next_access_hook = nullptr;
Creation creation;

List* statements_of(Node* standard_body) {
  return IsA(standard_body, List) ? linitial_node(List, castNode(List, standard_body))
                                  : lappend(NIL, standard_body);
}

// Does what PostgreSQL would have done with the body, which it then goes on to check.
void store_standard_body(HeapTuple function, Node* raw_body) {
  SQLFunctionParseInfo* parameters = prepare_sql_fn_parse_info(function, nullptr, InvalidOid);
  List* queries = NIL;
  Query* query = nullptr;
  for (Node* raw : Each<Node>{statements_of(raw_body)}) {
    query = analyze_statement(raw, creation.text, parameters);
    if (query->commandType == CMD_UTILITY)
      fail(ERRCODE_FEATURE_NOT_SUPPORTED, "SELECT INTO is not yet supported in unquoted SQL function body");
    queries = lappend(queries, query);
  }
  Node* body = IsA(raw_body, List) ? as_node(lappend(NIL, queries)) : as_node(query);
  Relation catalog = table_open(ProcedureRelationId, RowExclusiveLock);
  int column = Anum_pg_proc_prosqlbody;
  Datum value = CStringGetTextDatum(nodeToString(body));
  bool null = false;
  HeapTuple changed = heap_modify_tuple_by_cols(function, catalog->rd_att, 1, &column, &value, &null);
  CatalogTupleUpdate(catalog, &changed->t_self, changed);
  table_close(catalog, RowExclusiveLock);
  const ObjectAddress address{ProcedureRelationId, reinterpret_cast<Form_pg_proc>(GETSTRUCT(function))->oid,
                              0};
  recordDependencyOnExpr(&address, body, NIL, DEPENDENCY_NORMAL);
}

void check_text_body(HeapTuple function) {
  const auto* row = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
  for (const Oid type : std::span(row->proargtypes.values, row->pronargs)) {
    if (get_typtype(type) == TYPTYPE_PSEUDO) return;
  }
  const int outer_settings = NewGUCNestLevel();
  bool null = false;
  const Datum settings = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &null);
  if (!null) {
    ProcessGUCArray(DatumGetArrayTypeP(settings), superuser() ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION,
                    GUC_ACTION_SAVE);
  }
  const SqlBody body = SqlBody::if_computing(function);
  if (body.statements != NIL) {
    Oid result = InvalidOid;
    TupleDesc fields = nullptr;
    get_func_result_type(row->oid, &result, &fields);
    check_sql_fn_retval(body.analyze(prepare_sql_fn_parse_info(function, nullptr, InvalidOid)), result,
                        fields, false, nullptr);
  }
  AtEOXact_GUC(true, outer_settings);
  creation.has_checked = body.statements != NIL;
  check_function_bodies = !creation.has_checked;
}

// PostgreSQL calls this between storing a function and checking its body.
void after_access(ObjectAccessType access, Oid catalog, Oid object, int part, void* detail) {
  if (next_access_hook != nullptr) next_access_hook(access, catalog, object, part, detail);
  if (access != OAT_POST_CREATE || catalog != ProcedureRelationId || creation.text == nullptr) return;
  CommandCounterIncrement();
  HeapTuple function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(object));
  if (creation.standard_body != nullptr) {
    store_standard_body(function, creation.standard_body);
  } else if (check_function_bodies) {
    check_text_body(function);
  }
}

// An error's position is in the body, which only a statement that creates the function holds.
void point_into_body(void* text) {
  if (creation.text != nullptr && function_parse_error_transpose(static_cast<const char*>(text))) return;
  const int position = geterrposition();
  if (position <= 0) return;
  errposition(0);
  internalerrposition(position);
  internalerrquery(static_cast<const char*>(text));
}

}  // namespace

SqlBody SqlBody::if_computing(HeapTuple function) {
  const auto* row = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
  // A procedure's output parameters follow rules that differ between minor versions.
  const bool has_outputs = row->prokind == PROKIND_PROCEDURE && row->prorettype != VOIDOID;
  if (row->prolang != SQLlanguageId || has_outputs ||
      !heap_attisnull(function, Anum_pg_proc_prosqlbody, nullptr))
    return {};
  bool null = false;
  const Datum source = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &null);
  SqlBody body{text_to_cstring(reinterpret_cast<const ::text*>(DatumGetPointer(source)))};
  ErrorContextCallback context{error_context_stack, point_into_body, const_cast<char*>(body.text)};
  error_context_stack = &context;
  for (const RawStmt* statement : Each<RawStmt>{raw_parser(body.text, RAW_PARSE_DEFAULT)})
    body.statements = lappend(body.statements, statement->stmt);
  error_context_stack = context.previous;
  Survey survey;
  for (const Oid type : std::span(row->proargtypes.values, row->pronargs)) survey.add_row_type(type);
  return survey.finds_computation(body.statements) ? body : SqlBody{};
}

List* SqlBody::analyze(SQLFunctionParseInfo* parameters) const {
  ErrorContextCallback context{error_context_stack, point_into_body, const_cast<char*>(text)};
  error_context_stack = &context;
  List* lists = NIL;
  for (Node* raw : Each<Node>{statements})
    lists = lappend(lists, pg_rewrite_query(analyze_statement(raw, text, parameters)));
  error_context_stack = context.previous;
  return lists;
}

Creation set_creation_aside() { return std::exchange(creation, {}); }

void begin_creation(CreateFunctionStmt* statement, const char* text) {
  creation = {text};
  if (statement->sql_body == nullptr) return;
  Survey survey;
  for (const FunctionParameter* parameter : Each<FunctionParameter>{statement->parameters}) {
    if (!parameter->argType->pct_type)
      survey.add_row_type(LookupTypeNameOid(nullptr, parameter->argType, true));
  }
  if (!survey.finds_computation(statements_of(statement->sql_body))) return;
  creation.standard_body = statement->sql_body;
  statement->sql_body = as_node(lappend(NIL, NIL));
}

void end_creation(const Creation& outer) {
  if (creation.has_checked) check_function_bodies = true;
  creation = outer;
}

void install_creation_hook() {
  next_access_hook = object_access_hook;
  object_access_hook = after_access;
}

}  // namespace trias::extension
