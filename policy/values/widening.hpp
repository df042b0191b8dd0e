// Changes of type that an engine can make without opening a value.
#pragma once

#include "policy/values/values.hpp"

namespace trias::policy {

// Whether every value of one type is a value of the other, with the same plaintext.
bool widens(ValueType from, ValueType to);

}  // namespace trias::policy
