// Judges DDL by what it did to the catalog, while its transaction can still be undone.
#pragma once

#include "policy/decide/plan.hpp"

namespace trias::policy {

// Throws a Refusal. Returns the digests of the stored code that an approved statement brought.
NameSet check_schema_change(const Plan& plan, const Catalog& before, const Catalog& after);

}  // namespace trias::policy
