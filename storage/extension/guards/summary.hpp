// From a sample to a row like pg_statistic's.
#pragma once

#include "storage/extension/guards/sample.hpp"

namespace trias::extension {

// Null if nothing can be said. It reorders the sample.
HeapTuple summarize(Relation table, AttrNumber column, Sample sample);

}  // namespace trias::extension
