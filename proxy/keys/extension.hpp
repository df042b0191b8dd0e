// Puts our PostgreSQL extension into a trusted engine, and gives it keys. See docs/extension.md.
#pragma once

#include <cstdint>
#include <vector>

#include "crypto/sealing.hpp"
#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

// What the typmod of a sealed type stands for.
struct EngineSlot {
  std::int32_t id;
  std::int32_t typmod;  // of the declared type, or -1
  std::uint32_t key;
};

// Creates or updates the sealed types in the connection's database, and admits the connection. Call it as a
// superuser, in a transaction, with the schemas trias and trias_private in place. It is quick when nothing
// has changed. Throws EngineError if the engine can't load the library.
void install_extension(ControlConnection& connection);

// Adds to what the engine holds for the connection's database; a slot replaces the one with its id. This
// takes effect at once in every session, survives a rollback, and is lost when the engine restarts.
void deliver_keys(ControlConnection& connection, const std::vector<EngineSlot>& slots,
                  const std::vector<crypto::ColumnKey>& keys);

}  // namespace trias::proxy
