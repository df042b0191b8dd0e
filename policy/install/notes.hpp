#pragma once

#include <string>
#include <vector>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// What a plan says of a database, a sentence each: what routines reveal, and which indexes labels make
// useless.
std::vector<std::string> notes_on(const Catalog& catalog);

}  // namespace trias::policy
