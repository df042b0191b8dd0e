// The slots and keys of this process's database. Each call sees the latest delivery.
#pragma once

#include <optional>
#include <span>

#include "storage/extension/key_bundle.hpp"
#include "storage/extension/module/postgres.hpp"

namespace trias::extension {

std::optional<Slot> find_slot(std::int32_t id);
// Fails if it has not been delivered.
Slot require_slot(std::int32_t id);

Datum seal_bytes(std::string_view plaintext, std::uint32_t key);
// Returns the plaintext's size. As many bytes as `sealed` has are enough for `out`.
std::size_t open_bytes(std::string_view sealed, std::span<char> out);
// Returns nothing where open_bytes fails.
std::optional<std::size_t> try_open_bytes(std::string_view sealed, std::span<char> out);

}  // namespace trias::extension
