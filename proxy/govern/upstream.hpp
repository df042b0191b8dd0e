// What Trias asks of an engine, and of its role there. Calls block.
#pragma once

#include <cstdint>
#include <string>

#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

// Throws EngineError for a kind or version of engine on which the policy wouldn't hold.
void check_engine(ControlConnection& connection);

// Throws std::runtime_error unless the upstream can be reached and used, and lists what its role lacks.
void check_upstream(const EngineAddress& upstream);

// The statement that would let the control role act as a relation's owner; empty if it can already.
std::string missing_ownership(ControlConnection& connection, std::uint32_t relation);

}  // namespace trias::proxy
