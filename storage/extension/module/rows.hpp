// Rows that have sealed fields.
#pragma once

#include "storage/extension/module/nodes.hpp"

namespace trias::extension {

// jsonb_populate_record and its kin strip a string's quotes for any field that isn't of json or jsonb itself.
// So a string for a sealed json field is first given a second pair.
void quote_json_fields(Query* query);

}  // namespace trias::extension
