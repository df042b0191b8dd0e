#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>

// These bring in PostgreSQL's headers, which must come last.
#include "storage/extension/module/keyring.hpp"
#include "storage/extension/module/shared_state.hpp"

extern "C" {
#include <catalog/pg_database.h>
#include <storage/lmgr.h>
}

namespace trias::extension {
namespace {

// Tells our lock on a database from PostgreSQL's own, which use 0.
constexpr uint16 delivery_lock = 0x7472;

struct Keyring {
  std::uint64_t generation = 0;
  KeyBundle bundle;
  crypto::Opener opener;
  std::map<std::uint32_t, crypto::Sealer> sealers;  // made when first needed
};

// Never destroyed at exit, when OpenSSL may already be gone.
Keyring* current = nullptr;

// In the data directory, where every process of the engine runs.
std::string bundle_path() { return "trias_keys_" + std::to_string(MyDatabaseId); }

// A file from before the engine's start can't be opened, and counts as empty.
KeyBundle read_bundle(const TransportKeys& transport) {
  KeyBundle bundle;
  if (!std::filesystem::exists(bundle_path())) return bundle;
  std::ifstream file(bundle_path(), std::ios::binary);
  if (!file) throw std::runtime_error("can't read " + bundle_path() + " in the data directory");
  bundle.add_boxed(std::string(std::istreambuf_iterator<char>(file), {}), transport);
  return bundle;
}

void write_bundle(const KeyBundle& bundle, const TransportKeys& transport) {
  const std::string draft = bundle_path() + ".new";
  std::ofstream file(draft, std::ios::binary);
  file << bundle.boxed_for({transport.public_key.data(), transport.public_key.size()});
  file.close();
  if (!file) throw std::runtime_error("can't write " + draft + " in the data directory");
  std::filesystem::rename(draft, bundle_path());
}

void reload(std::uint64_t generation) {
  const TransportKeys& transport = transport_keys();
  guarded([&] {
    auto loaded = std::make_unique<Keyring>();
    loaded->generation = generation;
    loaded->bundle = read_bundle(transport);
    delete current;
    current = loaded.release();
  });
}

Keyring& keyring() {
  const std::uint64_t generation = key_generation();
  if (current == nullptr || current->generation != generation) reload(generation);
  return *current;
}

// Prepares a key only when a value needs it: a database can have many, and a session uses few.
std::size_t open_with(Keyring& ring, std::string_view sealed, std::span<char> out) {
  const std::optional<std::uint32_t> id = crypto::sealed_key_id(sealed);
  if (id && !ring.opener.holds(*id)) {
    const auto key = ring.bundle.keys.find(*id);
    if (key == ring.bundle.keys.end()) {
      throw crypto::OpenError(crypto::OpenError::Cause::unknown_key,
                              "a value was sealed with a key that the engine doesn't hold");
    }
    ring.opener.add(key->second);
  }
  return ring.opener.open(sealed, out);
}

[[noreturn]] void report_undelivered(const char* kind, long id) {
  ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
          errmsg("the engine doesn't hold %s %ld of an encrypted column", kind, id),
          errhint("Trias delivers keys again after the engine restarts. Try again."));
  pg_unreachable();
}

}  // namespace

std::optional<Slot> find_slot(std::int32_t id) {
  const auto& slots = keyring().bundle.slots;
  const auto found = slots.find(id);
  return found == slots.end() ? std::nullopt : std::optional(found->second);
}

Slot require_slot(std::int32_t id) {
  const std::optional<Slot> slot = find_slot(id);
  if (!slot) report_undelivered("slot", id);
  return *slot;
}

Datum seal_bytes(std::string_view plaintext, std::uint32_t key) {
  Keyring& ring = keyring();
  const auto held = ring.bundle.keys.find(key);
  if (held == ring.bundle.keys.end()) report_undelivered("key", key);
  const std::size_t size = plaintext.size() + crypto::minimum_sealed_size(held->second);
  varlena* sealed = new_varlena(size);
  guarded([&] {
    ring.sealers.try_emplace(key, held->second)
        .first->second.seal(plaintext, std::span(VARDATA(sealed), size));
  });
  return PointerGetDatum(sealed);
}

std::size_t open_bytes(std::string_view sealed, std::span<char> out) {
  Keyring& ring = keyring();
  return guarded([&] { return open_with(ring, sealed, out); });
}

std::optional<std::size_t> try_open_bytes(std::string_view sealed, std::span<char> out) {
  Keyring& ring = keyring();
  return guarded([&]() -> std::optional<std::size_t> {
    try {
      return open_with(ring, sealed, out);
    } catch (const crypto::OpenError&) {
      return std::nullopt;
    }
  });
}

SQL_FUNCTION(trias_transport_key) {
  const auto& key = transport_keys().public_key;
  return varlena_of({key.data(), key.size()});
}

SQL_FUNCTION(trias_accept_keys) {
  if (!superuser()) fail(ERRCODE_INSUFFICIENT_PRIVILEGE, "only Trias can give the engine keys");
  const std::string_view box = bytes_of(PG_GETARG_DATUM(0));
  const TransportKeys& transport = transport_keys();
  LockSharedObject(DatabaseRelationId, MyDatabaseId, delivery_lock, ExclusiveLock);
  const bool accepted = guarded([&] {
    KeyBundle bundle = read_bundle(transport);
    if (!bundle.add_boxed(box, transport)) return false;
    write_bundle(bundle, transport);
    return true;
  });
  UnlockSharedObject(DatabaseRelationId, MyDatabaseId, delivery_lock, ExclusiveLock);
  if (!accepted)
    fail(ERRCODE_INVALID_PARAMETER_VALUE, "these keys are damaged, or were meant for another engine");
  advance_key_generation();
  PG_RETURN_VOID();
}

}  // namespace trias::extension
