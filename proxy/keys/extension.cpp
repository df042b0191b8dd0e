#include "proxy/keys/extension.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "storage/extension/image.hpp"
#include "storage/extension/key_bundle.hpp"

namespace trias::proxy {
namespace {

constexpr std::string_view objects_format = "1";

std::string hex(std::string_view bytes) { return boost::algorithm::hex_lower(std::string(bytes)); }

// SHA-256, which the engine can compute too.
const std::string& library_digest() {
  static const std::string digest = [] {
    const std::string_view image = extension::library_image();
    std::array<char, crypto_hash_sha256_BYTES> bytes{};
    crypto_hash_sha256(reinterpret_cast<unsigned char*>(bytes.data()),
                       reinterpret_cast<const unsigned char*>(image.data()), image.size());
    return hex({bytes.data(), bytes.size()});
  }();
  return digest;
}

// Relative to the data directory, so that the directory can move.
std::string library_path() { return fmt::format("./trias_{}.so", library_digest().substr(0, 16)); }

struct Installed {
  bool library_intact;
  std::string library_in_use;  // empty if the database has no sealed types
};

Installed find_installed(ControlConnection& connection) {
  if (connection.run("SHOW is_superuser")[0][0] != "on") {
    throw EngineError(
        "0A000",
        "only a superuser can add the extension that a trusted engine needs; take trusted_engine out "
        "of the policy");
  }
  const auto row = connection.query(
      "SELECT current_setting('server_version_num')::integer / 10000,"
      "  encode(sha256(pg_read_binary_file($1, 0, $2, true)), 'hex'),"
      "  (SELECT probin FROM pg_proc"
      "   WHERE proname = 'admit_session' AND pronamespace = 'trias_private'::regnamespace)",
      {library_path(), std::to_string(extension::library_image().size() + 1)})[0];
  if (row[0] != std::to_string(extension::postgres_major_version)) {
    throw EngineError("0A000",
                      fmt::format("a trusted engine must be PostgreSQL {}, and this one is version {}; "
                                  "take trusted_engine out of the policy",
                                  extension::postgres_major_version, row[0]));
  }
  return {row[1] == library_digest(), row[2]};
}

void write_library(ControlConnection& connection) {
  const std::string object =
      connection.query("SELECT lo_from_bytea(0, decode($1, 'hex'))", {hex(extension::library_image())})[0][0];
  connection.query("SELECT lo_export($1, $2)", {object, library_path()});
}

void create_objects(ControlConnection& connection) {
  connection.run(boost::algorithm::replace_all_copy(extension::install_script(), ":library",
                                                    "'" + library_path() + "'"));
}

void repoint_functions(ControlConnection& connection, const std::string& old_path) {
  const std::string format = connection.run("SELECT trias_private.extension_format()")[0][0];
  if (format != objects_format) {
    throw EngineError("0A000",
                      fmt::format("this database's sealed types are of format {}, and this Trias knows "
                                  "only format {}; use the version of Trias that made them",
                                  format, objects_format));
  }
  connection.query("UPDATE pg_proc SET probin = $1 WHERE probin = $2", {library_path(), old_path});
}

void update(ControlConnection& connection) {
  connection.run("SELECT pg_advisory_xact_lock(500135584116)");
  // Rewriting a library would crash whoever has loaded it. Databases share the file, so the lock is on a
  // shared catalog, in a mode that lets everyone else read and write it. It is given back at once, since one
  // policy may need it in several databases; the file stays.
  connection.run("SAVEPOINT library; LOCK TABLE pg_shdescription IN SHARE UPDATE EXCLUSIVE MODE");
  const Installed installed = find_installed(connection);
  if (!installed.library_intact) write_library(connection);
  connection.run("ROLLBACK TO library; RELEASE library");
  if (installed.library_in_use.empty()) {
    create_objects(connection);
  } else if (installed.library_in_use != library_path()) {
    repoint_functions(connection, installed.library_in_use);
  }
}

}  // namespace

void install_extension(ControlConnection& connection) {
  const Installed installed = find_installed(connection);
  if (!installed.library_intact || installed.library_in_use != library_path()) update(connection);
  connection.run("SELECT trias_private.admit_session()");
}

void deliver_keys(ControlConnection& connection, const std::vector<EngineSlot>& slots,
                  const std::vector<crypto::ColumnKey>& keys) {
  extension::KeyBundle bundle;
  for (const EngineSlot& slot : slots) bundle.slots[slot.id] = {slot.typmod, slot.key};
  for (const crypto::ColumnKey& key : keys) bundle.keys.insert_or_assign(key.id(), key);
  const std::string public_key =
      boost::algorithm::unhex(connection.run("SELECT encode(trias_private.transport_key(), 'hex')")[0][0]);
  connection.query("SELECT trias_private.accept_keys(decode($1, 'hex'))",
                   {hex(bundle.boxed_for(public_key))});
}

}  // namespace trias::proxy
