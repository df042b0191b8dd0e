// A value of a sealed type holds sealed bytes, or else it is *unplaced*: a zero byte and then the plaintext.
// PostgreSQL reads a literal before it says which slot the value is for, and some values, such as the 0 in
// COALESCE(pay, 0), are for none. Giving a value a slot seals it, and a slot's domain admits nothing else.
#pragma once

#include "storage/extension/module/declared_types.hpp"

namespace trias::extension {

inline bool is_unplaced(std::string_view stored) { return stored.starts_with('\0'); }

// Fails unless this session may have plaintext.
void require_admission();

// Doesn't check admission, so that sealed values can be compared in any session.
Datum open_value(const DeclaredType& type, std::string_view stored);
// Applies the slot's typmod as an assignment does. A negative slot gives an unplaced value.
Datum seal_value(const DeclaredType& type, Datum value, std::int32_t slot);

}  // namespace trias::extension
