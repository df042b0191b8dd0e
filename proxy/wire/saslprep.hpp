#pragma once

#include <string>
#include <string_view>

namespace trias::wire {

// SASLprep (RFC 4013) as libpq applies it: a password that is not UTF-8, or that breaks a rule, stays as it
// is.
std::string prepare_password(std::string_view password);

}  // namespace trias::wire
