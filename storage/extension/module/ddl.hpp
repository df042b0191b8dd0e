// DDL that compares or copies a column's type takes a sealed column for one of its declared type.
#pragma once

#include "storage/extension/module/nodes.hpp"

namespace trias::extension {

// CREATE VIEW is run with an empty query, since PostgreSQL's analysis of the real one might fail. This gives
// the real statement once, to the analysis of that same text.
const ViewStmt* take_deferred_view(const char* text);
void install_ddl_hook();

}  // namespace trias::extension
