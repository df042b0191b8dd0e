#include "audit/format/terms.hpp"

#include <absl/time/time.h>

#include <array>

#include "audit/format/bytes.hpp"

namespace trias::audit {
namespace {

using Member = std::string_view Intent::*;

constexpr std::array<Member, 4> actor_texts{&Intent::user, &Intent::end_user, &Intent::application,
                                            &Intent::database};
constexpr std::array<Member, 6> act_lists{&Intent::objects, &Intent::columns,   &Intent::masked,
                                          &Intent::hidden,  &Intent::decrypted, &Intent::policy_rules};

void put_short(std::string& term, std::string_view text) { put_text(term, text.substr(0, max_text_bytes)); }

void put_list(std::string& term, std::string_view list) {
  if (list.size() <= max_text_bytes) return put_text(term, list);
  std::string kept;
  while (!list.empty() && kept.size() < max_list_bytes) {
    kept.append(take_name(list).substr(0, max_text_bytes)) += '\0';
  }
  if (!list.empty()) kept.append(more_names) += '\0';
  put_text(term, kept);
}

void decode(Part part, Cursor term, Record& record) {
  switch (part) {
    case actor_part:
      for (const Member member : actor_texts) record.intent.*member = term.text();
      return;
    case client_part:
      record.intent.client = term.rest();
      return;
    case act_part:
      record.intent.action = term.text();
      for (const Member member : act_lists) record.intent.*member = term.text();
      record.intent.statement = term.text();
      record.statement_bytes = term.number();
      record.intent.policy_version = static_cast<std::int64_t>(term.number());
      return;
    case verdict_part:
      record.result.outcome = term.up_to(Outcome::unknown);
      record.result.is_dismissed = term.up_to(true);
      record.result.sqlstate = term.text();
      record.result.reason = term.text();
      record.result.audit_rules = term.text();
  }
}

}  // namespace

Time system_time() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

std::string format_time(Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::FromUnixMicros(time), absl::UTCTimeZone());
}

void encode_term(Part part, const Intent& intent, std::string& term) {
  term.clear();
  if (part == actor_part) {
    for (const Member member : actor_texts) put_short(term, intent.*member);
  } else if (part == client_part) {
    term += intent.client.substr(0, max_text_bytes);
  } else {
    put_short(term, intent.action);
    for (const Member member : act_lists) put_list(term, intent.*member);
    put_text(term, intent.statement.substr(0, max_statement_bytes));
    put_number(term, intent.statement.size());
    put_number(term, intent.policy_version);
  }
}

void encode_verdict(const Result& result, std::string& term) {
  term.clear();
  put_number(term, static_cast<std::uint64_t>(result.outcome));
  put_number(term, result.is_dismissed ? 1 : 0);
  put_short(term, result.sqlstate);
  put_short(term, result.reason);
  put_list(term, result.audit_rules);
}

void decode_term(Part part, std::string_view term, Record& record) {
  try {
    if (!term.empty()) decode(part, Cursor(term), record);
  } catch (const Malformed&) {
    // The rest of the record is still worth showing, and `verify` names the damage.
  }
}

std::string_view name_of(Outcome outcome) {
  constexpr std::array<std::string_view, 4> names{"ok", "denied", "error", "unknown"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::string_view name_of(Fate fate) {
  constexpr std::array<std::string_view, 5> names{"none", "unknown", "committed", "rolled_back", "prepared"};
  return names.at(static_cast<std::size_t>(fate));
}

}  // namespace trias::audit
