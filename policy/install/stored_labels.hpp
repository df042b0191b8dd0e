// The labels that a table's rows hold already.
#pragma once

#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// The distinct labels of a table's own rows, as a JSON array.
std::string labels_query(const Relation& table);

struct LabelWork {
  std::string relabel;  // gives rows without a sound label the policy's `unlabelled`; may be empty
  std::string enrol;    // adds the labels to the engine's cache
};

// `found` is what labels_query gave. Throws a Refusal if rows would be left that nobody can read.
LabelWork review_labels(const Relation& table, const LabelScheme& scheme, std::string_view found);

// A script that fails if a client's settings could change a row's label; empty if they can't.
std::string label_stability_script(const Relation& table);

}  // namespace trias::policy
