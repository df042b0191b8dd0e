#include "policy/install/slots.hpp"

#include <fmt/core.h>

#include "crypto/primitives.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {

std::string slot_type(int id) { return fmt::format("trias_private.slot_{}", id); }

std::string key_check(const crypto::ColumnKey& key) {
  return crypto::to_hex(crypto::hmac_sha256(key.material(), "key check").substr(0, 8));
}

std::string find_slot_script(ValueType type, const std::string& collation, const crypto::ColumnKey& key,
                             bool trusted) {
  const std::string row = fmt::format("{}, '{}', {}, {}, {}::regtype, {}, {}", key.id(), key_check(key),
                                      key.mode() == crypto::Mode::deterministic, trusted, type.oid,
                                      type.typmod, quote_literal(collation));
  const std::string columns = "key_id, key_check, deterministic, trusted, declared, typmod, collated";
  const std::string lookup =
      fmt::format("SELECT id FROM trias_private.slots WHERE ({}) = ({})", columns, row);
  const std::string definition =
      trusted ? fmt::format("trias_private.sealed_%2$s(%1$s) CHECK (trias_private.is_sealed(VALUE, {}))",
                            key.id())
              : fmt::format(
                    "bytea CHECK (substr(VALUE, 1, 4) = decode('{}', 'hex') AND octet_length(VALUE) >= {})",
                    crypto::to_hex(sealed_prefix(key)), minimum_sealed_size(key));
  const std::string block = fmt::format(
      "DECLARE slot integer; BEGIN IF EXISTS ({}) THEN RETURN; END IF; "
      "INSERT INTO trias_private.slots ({}) VALUES ({}) RETURNING id INTO slot; "
      "EXECUTE format({}, slot, (SELECT typname FROM pg_type WHERE oid = {})); END",
      lookup, columns, row, quote_literal("CREATE DOMAIN trias_private.slot_%1$s AS " + definition),
      type.oid);
  return fmt::format("DO {}; {} LIMIT 1", quote_literal(block), lookup);
}

std::string lend_slot_script(int id) {
  return fmt::format("ALTER DOMAIN {} RENAME TO lent; ALTER DOMAIN trias_private.lent SET SCHEMA trias;\n",
                     slot_type(id));
}

std::string take_back_slot_script(int id) {
  return fmt::format(
      "ALTER DOMAIN trias.lent SET SCHEMA trias_private; ALTER DOMAIN trias_private.lent RENAME TO "
      "slot_{};\n",
      id);
}

}  // namespace trias::policy
