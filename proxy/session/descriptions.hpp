// The types of parameters and columns: clients see an encrypted column's declared type, the engine its own.
#pragma once

#include "proxy/session/statement.hpp"

namespace trias::proxy {

// The names and types in a RowDescription.
std::string column_signature(std::string_view body);

// These return a message's body. The first also notes, in the execution, which fields the proxy must open.
std::string declare_columns(std::string_view body, const policy::Catalog& catalog, Execution* execution);
std::string declare_parameters(std::string_view body, const policy::Catalog& catalog,
                               const Statement* statement);
// The end of a Parse message.
std::string engine_parameter_types(const Statement& statement);

// For a statement with sealed parameters: 0 for each type that the client left open.
std::vector<std::uint32_t> client_parameter_types(const Statement& statement);

// Keeps the types that the engine inferred, which the client goes by, for when it is prepared again.
void fix_parameter_types(Statement& statement, const std::vector<std::uint32_t>& inferred);

}  // namespace trias::proxy
