// The bodies of SQL functions that compute on sealed columns, whose first analysis might fail.
#pragma once

#include "storage/extension/module/nodes.hpp"

extern "C" {
#include <access/htup.h>
#include <executor/functions.h>
}

namespace trias::extension {

// The body of a function that is stored as text.
struct SqlBody {
  // Empty unless it does more with a sealed column than return or compare it. It goes by names, and analyses
  // nothing, so a function that PostgreSQL can run and inline is left to it.
  static SqlBody if_computing(HeapTuple function);

  // For each statement, the list of queries that the rewriter makes of it.
  List* analyze(SQLFunctionParseInfo* parameters) const;

  const char* text = nullptr;
  List* statements = NIL;
};

// The CREATE FUNCTION that is running.
struct Creation {
  const char* text = nullptr;
  Node* standard_body = nullptr;  // if the statement was given an empty one
  bool has_checked = false;       // the body, so that PostgreSQL's own check is off
};

// The first and the last go around any utility statement. The second may change the statement.
Creation set_creation_aside();
void begin_creation(CreateFunctionStmt* statement, const char* text);
void end_creation(const Creation& outer);
void install_creation_hook();

}  // namespace trias::extension
