// Analyses a statement so that its references to sealed values have their declared types.
//
// Each reference in the raw tree is put inside a column reference of a shape that the grammar never makes.
// The parser hands that to our hook, which resolves what is inside and casts it if it is sealed.
#pragma once

#include "storage/extension/module/nodes.hpp"

extern "C" {
#include <parser/parse_node.h>
}

namespace trias::extension {

// Whether it is a query, a write or a PL/pgSQL assignment.
bool is_data_statement(const Node* raw);

// `like` gives the text and the parameters. A column that the statement merely returns stays sealed, unless
// `opens_results`. This changes `statement`.
Query* analyze_with_declared_types(const ParseState* like, RawStmt* statement, bool opens_results);

// The query of an EXPLAIN, a DECLARE or a CREATE TABLE AS, or else the statement itself.
Node* query_within(Node* raw);

}  // namespace trias::extension
