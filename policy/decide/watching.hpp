// Which of the audit rules that name tables a statement may fire.
#pragma once

#include "policy/decide/decide.hpp"
#include "policy/watch/probes.hpp"

namespace trias::policy {

// From its tokens alone: the stored code that it runs, and the tables that DDL names.
void watch_names(const Tokens& tokens, const Mentions& mentions, const Context& context, Plan& plan);

// For a statement that reads or writes rows: its footprint, and the edits that are its probes.
ProbeNeeds watch_rows(Node statement, const Tokens& tokens, const Viewer* viewer, const Context& context,
                      Plan& plan);

}  // namespace trias::policy
