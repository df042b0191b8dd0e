// The SQL that makes and uses slots.
#pragma once

#include <string>

#include "crypto/sealing.hpp"
#include "policy/catalog/catalog.hpp"

namespace trias::policy {

std::string slot_type(int id);
std::string key_check(const crypto::ColumnKey& key);

// A script whose result is the id of the slot, which it adds if there is none. Run it in a transaction.
std::string find_slot_script(ValueType type, const std::string& collation, const crypto::ColumnKey& key,
                             bool trusted);

// Lets a trusted engine seal and open values for the session, for as long as it lasts.
inline constexpr std::string_view admission_script = "SELECT trias_private.admit_session();\n";

// After a change to which relations have sealed columns, under the schema's lock.
inline constexpr std::string_view row_types_script =
    "DO $$BEGIN IF to_regproc('trias_private.fit_row_types') IS NOT NULL THEN CALL "
    "trias_private.fit_row_types(); END IF; END$$;\n";

// DDL runs as the table's owner, who can't name a slot. Between these two scripts it can, as `lent_type`.
inline constexpr std::string_view lent_type = "trias.lent";
std::string lend_slot_script(int id);
std::string take_back_slot_script(int id);

}  // namespace trias::policy
