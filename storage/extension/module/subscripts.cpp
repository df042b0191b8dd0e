// Makes `document['key']` work on sealed jsonb, by way of jsonb's own routines.
#include "storage/extension/module/planner.hpp"
#include "storage/extension/module/values.hpp"

extern "C" {
#include <catalog/pg_type.h>
#include <executor/execExpr.h>
#include <nodes/subscripting.h>
#include <utils/lsyscache.h>
}

namespace trias::extension {
namespace {

const SubscriptRoutines& jsonb_routines() { return *getSubscriptingRoutines(JSONBOID, nullptr); }

// A read becomes one of plain jsonb. An assignment can't: the parser takes its result to be of the sealed
// type.
void transform(SubscriptingRef* reference, List* subscripts, ParseState* parser, bool slice,
               bool assignment) {
  if (!assignment) {
    reference->refexpr = reinterpret_cast<Expr*>(opened(reinterpret_cast<Node*>(reference->refexpr)));
    reference->refcontainertype = JSONBOID;
  }
  jsonb_routines().transform(reference, subscripts, parser, slice, assignment);
}

struct Assignment {
  const DeclaredType* type;
  std::int32_t slot;
  SubscriptExecSteps jsonb_steps;
  void* jsonb_workspace;
};

// jsonb's steps run on copies of the step and its state, which have its workspace in place of ours.
bool check_subscripts(ExprState* expression, ExprEvalStep* step, ExprContext* context) {
  SubscriptingRefState state = *step->d.sbsref_subscript.state;
  const auto* assignment = static_cast<Assignment*>(state.workspace);
  state.workspace = assignment->jsonb_workspace;
  ExprEvalStep plain = *step;
  plain.d.sbsref_subscript.state = &state;
  return assignment->jsonb_steps.sbs_check_subscripts(expression, &plain, context);
}

void assign(ExprState* expression, ExprEvalStep* step, ExprContext* context) {
  SubscriptingRefState state = *step->d.sbsref.state;
  const auto* assignment = static_cast<Assignment*>(state.workspace);
  state.workspace = assignment->jsonb_workspace;
  ExprEvalStep plain = *step;
  plain.d.sbsref.state = &state;
  require_admission();
  Datum& value = *step->resvalue;
  if (!*step->resnull) value = open_value(*assignment->type, bytes_of(value));
  assignment->jsonb_steps.sbs_assign(expression, &plain, context);
  value = seal_value(*assignment->type, value, assignment->slot);
}

void set_up_assignment(const SubscriptingRef* reference, SubscriptingRefState* state,
                       SubscriptExecSteps* steps) {
  auto* assignment = static_cast<Assignment*>(palloc0(sizeof(Assignment)));
  assignment->type = declared_type_of(reference->refcontainertype);
  assignment->slot = reference->reftypmod;
  jsonb_routines().exec_setup(reference, state, &assignment->jsonb_steps);
  assignment->jsonb_workspace = state->workspace;
  state->workspace = assignment;
  *steps = {.sbs_check_subscripts = check_subscripts, .sbs_assign = assign};
}

}  // namespace

SQL_FUNCTION(trias_subscript) {
  static const SubscriptRoutines routines{.transform = transform, .exec_setup = set_up_assignment};
  PG_RETURN_POINTER(&routines);
}

}  // namespace trias::extension
