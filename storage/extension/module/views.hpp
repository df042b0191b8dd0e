// Lets CREATE OR REPLACE VIEW change a column between a sealed type and its declared one.
#pragma once

#include "storage/extension/module/nodes.hpp"

namespace trias::extension {

// A plain column of the view stays plain, and the query's result is opened. A sealed one takes the result's
// type.
void fit_to_replaced_view(Query* query, const RangeVar* name);

}  // namespace trias::extension
