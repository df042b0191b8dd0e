// A walk over finished plans.
#pragma once

#include "storage/extension/module/nodes.hpp"

extern "C" {
#include <nodes/plannodes.h>
}

namespace trias::extension {

inline List* further_children(Plan* plan) {
  if (IsA(plan, Append)) return castNode(Append, plan)->appendplans;
  if (IsA(plan, MergeAppend)) return castNode(MergeAppend, plan)->mergeplans;
  if (IsA(plan, BitmapAnd)) return castNode(BitmapAnd, plan)->bitmapplans;
  if (IsA(plan, BitmapOr)) return castNode(BitmapOr, plan)->bitmapplans;
  if (IsA(plan, CustomScan)) return castNode(CustomScan, plan)->custom_plans;
  if (IsA(plan, SubqueryScan)) return lappend(NIL, castNode(SubqueryScan, plan)->subplan);
  return NIL;
}

inline void for_each_step(Plan* plan, void (*visit)(Plan*)) {
  if (plan == nullptr) return;
  check_stack_depth();
  visit(plan);
  for_each_step(plan->lefttree, visit);
  for_each_step(plan->righttree, visit);
  for (Plan* child : Each<Plan>{further_children(plan)}) for_each_step(child, visit);
}

inline void for_each_step(PlannedStmt* statement, void (*visit)(Plan*)) {
  for_each_step(statement->planTree, visit);
  for (Plan* subplan : Each<Plan>{statement->subplans}) for_each_step(subplan, visit);
}

}  // namespace trias::extension
