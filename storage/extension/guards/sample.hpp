// Reads a column from a few pages of a labelled table, under its labels.
#pragma once

#include "storage/extension/module/postgres.hpp"

extern "C" {
#include <utils/rel.h>
}

namespace trias::extension {

struct Sample {
  Datum* values;
  bool* nulls;
  int size;
  double share;  // of the table's pages
};

// Null if the table has no row labels.
Expr* label_test_of(Relation table);

// The rows are in the table's own order. They are the same whatever the hidden rows hold.
Sample sample_visible(Relation table, AttrNumber column);

}  // namespace trias::extension
