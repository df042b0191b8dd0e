// PostgreSQL tells whether an UPDATE changes a key by its bytes, and then fires foreign keys' actions and
// takes a stronger lock. Sealing a value again gives other bytes, so a key that is assigned the value that it
// has keeps the old ones.
#pragma once

#include "storage/extension/module/nodes.hpp"

struct ExpandedRecordHeader;
struct TriggerData;

namespace trias::extension {

// The query must have been through the rewriter, so that its target is a table.
void keep_unchanged_keys(Query* query);
// For the row that a trigger is about to return.
void keep_unchanged_keys(const TriggerData* trigger, ExpandedRecordHeader* row);

}  // namespace trias::extension
