#include <fmt/core.h>

#include <boost/json/array.hpp>
#include <charconv>

#include "proxy/admin/call.hpp"
#include "proxy/govern/audit_rules.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

json::object rules_in_force(Jurisdiction& jurisdiction, const std::vector<std::string>& notes) {
  const std::shared_ptr<const Rulebook> book = jurisdiction.auditor.rules();
  return {{"rules", write_rules(book->rules, jurisdiction.engine.database)},
          {"count", book->rules.size()},
          {"notes", json::array(notes.begin(), notes.end())}};
}

std::uint64_t sequence_in(const std::string& text) {
  std::uint64_t sequence = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), sequence);
  if (error != std::errc() || end != text.data() + text.size())
    throw ApiError(Status::bad_request, "a record is named by its seq, which is a number");
  return sequence;
}

}  // namespace

json::value apply_audit_rules(const Call& call) {
  Jurisdiction& jurisdiction = call.governor.jurisdiction();
  const std::string file = call.body.contains("file") ? call.text("file") : "rules";
  return rules_in_force(jurisdiction,
                        replace_audit_rules(jurisdiction, file, call.text("rules"), call.caller.name));
}

json::value show_audit_rules(const Call& call) {
  Jurisdiction& jurisdiction = call.governor.jurisdiction();
  return rules_in_force(jurisdiction, audit_rule_notes(jurisdiction));
}

json::value open_audit_values(const Call& call) {
  Jurisdiction& jurisdiction = call.governor.jurisdiction();
  const std::uint64_t sequence = sequence_in(call.text("name"));
  const std::optional<audit::Log::Found> record = jurisdiction.auditor.log.find(sequence);
  if (!record) throw ApiError(Status::not_found, fmt::format("there is no record {}", sequence));
  if (record->sealed_values.empty())
    throw ApiError(Status::not_found,
                   fmt::format("record {} has no values: no rule asked for them", sequence));
  const std::string digest = opening_digest(sequence, record->sealed_values);
  if (!jurisdiction.law()->policy->approved.contains(digest)) {
    throw ApiError(
        Status::forbidden,
        fmt::format("opening the values of record {} needs the security administrator's approval: {}",
                    sequence, digest));
  }
  json::object values = jurisdiction.auditor.values.open(record->sealed_values);
  values["seq"] = sequence;
  return values;
}

}  // namespace trias::proxy
