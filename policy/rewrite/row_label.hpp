// The SQL that gives a row's label.
#pragma once

#include <string>
#include <string_view>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

// The columns that the label is made of, as the policy names them. Throws a Refusal for a bad label_from.
NameSet label_inputs(const RowRule& rule);

// Each column is written after `qualifier`, such as "NEW.". Throws a Refusal if one is missing or unsuitable.
// The first leaves out the policy's stand-in for a malformed label.
std::string own_label_sql(const Relation& table, std::string_view qualifier);
std::string label_sql(const Relation& table, const LabelScheme& labels, std::string_view qualifier);

const Column& label_input(const Relation& table, std::string_view policy_name);

}  // namespace trias::policy
