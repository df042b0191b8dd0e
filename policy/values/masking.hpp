// The masks that depend on the value, for a value that the engine can't open.
#pragma once

#include <string>
#include <string_view>

#include "policy/values/values.hpp"

namespace trias::policy {

struct Mask;

// What the SQL of seen_value_sql gives for keep_first, keep_last, email, year and hash, as plaintext of the
// same type. Throws std::invalid_argument for another mask, or for one that mask_misfit rejects.
std::string masked_plaintext(const Mask& mask, std::string_view plaintext, ValueType type,
                             std::string_view pseudonym_key);

}  // namespace trias::policy
