// What the engine's processes share, from the first use of the extension until the engine stops.
#pragma once

#include "storage/extension/key_bundle.hpp"
#include "storage/extension/module/postgres.hpp"

namespace trias::extension {

const TransportKeys& transport_keys();

// Counts deliveries of keys, to any database.
std::uint64_t key_generation();
void advance_key_generation();

bool session_is_admitted();

}  // namespace trias::extension
