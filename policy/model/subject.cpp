#include "policy/model/subject.hpp"

#include <algorithm>
#include <utility>

namespace trias::policy {

std::string_view role_name(AdminRole role) {
  switch (role) {
    case AdminRole::data:
      return "data";
    case AdminRole::security:
      return "security";
    case AdminRole::audit:
      return "audit";
    case AdminRole::none:
      break;
  }
  return "none";
}

Subject::Subject(const Policy& policy, std::string account, AdminRole role, bool claimed,
                 std::string_view end_user)
    : policy_(&policy), account_(std::move(account)), role_(role), claimed_(claimed) {
  const auto add_if_listed = [&](std::string_view name) {
    const auto found = policy.users.find(name);
    if (found != policy.users.end()) people_.push_back({found->first, &found->second});
  };
  if (claimed && role == AdminRole::none) add_if_listed(account_);
  // An end user only narrows: alone, it would lend its clearance to any account that names it.
  if (has_entry()) add_if_listed(end_user);
}

bool Subject::has_clearance() const {
  return has_entry() && std::ranges::all_of(people_, [](const Person& person) {
           return person.entry->clearance.has_value();
         });
}

bool Subject::reads(const Label& label) const {
  return has_entry() && std::ranges::all_of(people_, [&](const Person& person) {
           return person.entry->clearance && policy_->labels.reads(*person.entry->clearance, label);
         });
}

bool Subject::is_among(const std::set<std::string>& names) const {
  const auto listed = [&](const std::string& name) { return names.contains(name); };
  return has_entry() && std::ranges::all_of(people_, [&](const Person& person) {
           return listed(std::string(person.name)) || std::ranges::any_of(person.entry->roles, listed);
         });
}

Sight Subject::sight_of(const ColumnRule& column) const {
  if ((column.label && !reads(*column.label)) || (column.encrypt && !column.mask && !has_entry()))
    return column.nullify_when_hidden ? Sight::nullified : Sight::omitted;
  return column.mask && !is_among(column.mask->except) ? Sight::masked : Sight::plain;
}

}  // namespace trias::policy
