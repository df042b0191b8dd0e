#include "audit/search/query.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>

namespace trias::audit {
namespace {

bool has_text(const Condition& condition, std::string_view text) {
  const auto same_letter = [](char left, char right) {
    return absl::ascii_tolower(left) == absl::ascii_tolower(right);
  };
  return std::any_of(condition.texts.begin(), condition.texts.end(), [&](const std::string& wanted) {
    if (!condition.is_substring || wanted.empty()) return text == wanted;
    return std::search(text.begin(), text.end(), wanted.begin(), wanted.end(), same_letter) != text.end();
  });
}

// `staff` stands for `public.staff` too, and `salary` for `public.staff.salary`. SQL's quotes may be left
// out.
bool has_qualified(const Condition& condition, std::string_view name) {
  if (name.contains('"') && has_qualified(condition, boost::erase_all_copy(std::string(name), "\"")))
    return true;
  while (!has_text(condition, name)) {
    const std::size_t dot = name.find('.');
    if (dot == std::string_view::npos) return false;
    name.remove_prefix(dot + 1);
  }
  return true;
}

bool has_name(const Condition& condition, std::initializer_list<std::string_view> lists) {
  for (std::string_view list : lists) {
    while (!list.empty()) {
      const std::string_view name = take_name(list);
      if (condition.field == Field::rule ? has_text(condition, name) : has_qualified(condition, name))
        return true;
    }
  }
  return false;
}

// An address stands for all of its ports.
bool has_client(const Condition& condition, std::string_view client) {
  const std::string_view address = client.substr(0, client.rfind(':'));
  return has_text(condition, client) || has_text(condition, address) ||
         (address.starts_with('[') && has_text(condition, address.substr(1, address.size() - 2)));
}

bool has_number(const Condition& condition, std::uint64_t number) {
  return std::any_of(condition.ranges.begin(), condition.ranges.end(),
                     [&](const Range& range) { return range.contains(number); });
}

}  // namespace

bool Condition::is_met_by(const Record& record) const {
  const Intent& intent = record.intent;
  const Result& result = record.result;
  // clang-format off
  switch (field) {
    case Field::user:           return has_text(*this, intent.user);
    case Field::end_user:       return has_text(*this, intent.end_user);
    case Field::client:         return has_client(*this, intent.client);
    case Field::application:    return has_text(*this, intent.application);
    case Field::database:       return has_text(*this, intent.database);
    case Field::action:         return has_text(*this, intent.action);
    case Field::object:         return has_name(*this, {intent.objects});
    case Field::column:         return has_name(*this, {intent.columns, intent.masked, intent.hidden, intent.decrypted});
    case Field::masked:         return has_name(*this, {intent.masked});
    case Field::hidden:         return has_name(*this, {intent.hidden});
    case Field::decrypted:      return has_name(*this, {intent.decrypted});
    case Field::statement:      return has_text(*this, intent.statement);
    case Field::outcome:        return has_text(*this, name_of(result.outcome));
    case Field::sqlstate:       return has_text(*this, result.sqlstate);
    case Field::reason:         return has_text(*this, result.reason);
    case Field::rule:           return has_name(*this, {intent.policy_rules, result.audit_rules});
    case Field::transaction:    return has_text(*this, name_of(result.transaction));
    case Field::seq:            return has_number(*this, record.sequence);
    case Field::rows:           return result.rows >= 0 && has_number(*this, result.rows);
    case Field::policy_version: return has_number(*this, intent.policy_version);
    case Field::time:           return has_number(*this, record.time);
  }
  // clang-format on
  return false;
}

std::vector<Part> Condition::parts() const {
  using enum Field;
  if (field == client) return {client_part};
  if (field <= database) return {actor_part};
  if (field <= statement || field == policy_version) return {act_part};
  if (field <= reason) return {verdict_part};
  if (field == rule) return {act_part, verdict_part};
  return {};
}

Query Query::within(std::vector<Range> sequences) const {
  Query narrower = *this;
  narrower.conditions.push_back({.field = Field::seq, .ranges = std::move(sequences)});
  return narrower;
}

bool Query::may_match(const Range& sequences, const Range& times) const {
  for (const Condition& condition : conditions) {
    if (condition.is_negated || (condition.field != Field::seq && condition.field != Field::time)) continue;
    const Range& present = condition.field == Field::seq ? sequences : times;
    const auto meets = [&](const Range& range) { return range.meets(present); };
    if (std::none_of(condition.ranges.begin(), condition.ranges.end(), meets)) return false;
  }
  return sequences.low <= sequences.high;
}

}  // namespace trias::audit
