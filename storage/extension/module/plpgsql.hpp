// What PL/pgSQL's plug-in interface lets the extension see and do.
#pragma once

#include "storage/extension/module/nodes.hpp"

extern "C" {
#include <access/tupdesc.h>
#include <parser/parse_node.h>
#include <parser/parser.h>
}

namespace trias::extension {

// The place of a statement that is being analysed. All is empty outside PL/pgSQL.
struct PlpgsqlPlace {
  RawParseMode mode = RAW_PARSE_DEFAULT;
  bool is_deferred = false;  // the parser was given an empty query in place of the statement
  TupleDesc rows = nullptr;  // what the query's rows must fit, to be returned
  Oid result = InvalidOid;   // the type that RETURN or RETURN NEXT must give
};

PlpgsqlPlace place_in_plpgsql(const ParseState* parser);
void install_plpgsql_plugin();

}  // namespace trias::extension
