#include "audit/search/json.hpp"

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <boost/json/serialize.hpp>

namespace trias::audit {
namespace {

constexpr std::uint32_t unseen_categories = U_GC_CC_MASK | U_GC_CF_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK;

// JSON asks for escapes only below U+0020, which leaves C1 controls and the marks that reorder text.
void append_escaping_unseen(std::string& out, const std::string& quoted) {
  const icu::UnicodeString text = icu::UnicodeString::fromUTF8(quoted);
  for (std::int32_t start = 0, end = 0; start < text.length(); start = end) {
    end = text.moveIndex32(start, 1);
    if ((U_GET_GC_MASK(text.char32At(start)) & unseen_categories) == 0) {
      text.tempSubStringBetween(start, end).toUTF8String(out);
      continue;
    }
    for (std::int32_t unit = start; unit < end; ++unit)
      out += fmt::format("\\u{:04x}", std::uint16_t{text[unit]});
  }
}

enum class If : std::uint8_t { always, present };

void add_text(std::string& out, std::string_view key, std::string_view text, If when = If::present) {
  if (when == If::always || !text.empty()) append_json_text(out += key, text);
}

void add_list(std::string& out, std::string_view key, std::string_view list, If when = If::present) {
  if (when == If::present && list.empty()) return;
  out.append(key) += '[';
  while (!list.empty()) {
    append_json_text(out, take_name(list));
    if (!list.empty()) out += ',';
  }
  out += ']';
}

template <typename Number>
void add_number(std::string& out, std::string_view key, Number number) {
  const fmt::format_int digits(number);
  out.append(key).append(digits.data(), digits.size());
}

}  // namespace

void append_json_text(std::string& out, std::string_view text) {
  if (std::all_of(text.begin(), text.end(),
                  [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; })) {
    (out += '"').append(text) += '"';
    return;
  }
  const std::string quoted = boost::json::serialize(boost::json::string_view(text));
  if (std::all_of(text.begin(), text.end(), [](unsigned char byte) { return byte <= '~'; })) {
    out += quoted;
  } else {
    append_escaping_unseen(out, quoted);
  }
}

void append_json(std::string& out, const Record& record) {
  const Intent& intent = record.intent;
  const Result& result = record.result;
  add_number(out, R"({"seq":)", record.sequence);
  add_text(out, R"(,"time":)", format_time(record.time));
  add_text(out, R"(,"user":)", intent.user, If::always);
  add_text(out, R"(,"end_user":)", intent.end_user);
  add_text(out, R"(,"client":)", intent.client, If::always);
  add_text(out, R"(,"application":)", intent.application);
  add_text(out, R"(,"database":)", intent.database);
  add_text(out, R"(,"action":)", intent.action, If::always);
  add_list(out, R"(,"objects":)", intent.objects, If::always);
  add_text(out, R"(,"statement":)", intent.statement, If::always);
  if (record.statement_bytes > intent.statement.size())
    add_number(out, R"(,"statement_bytes":)", record.statement_bytes);
  if (intent.policy_version != 0) add_number(out, R"(,"policy_version":)", intent.policy_version);
  add_list(out, R"(,"columns":)", intent.columns);
  add_list(out, R"(,"masked":)", intent.masked);
  add_list(out, R"(,"hidden":)", intent.hidden);
  add_list(out, R"(,"decrypted":)", intent.decrypted);
  add_list(out, R"(,"policy_rules":)", intent.policy_rules);
  if (!intent.values.empty()) out += R"(,"values":true)";
  add_text(out, R"(,"outcome":)", name_of(result.outcome));
  add_text(out, R"(,"sqlstate":)", result.sqlstate);
  add_text(out, R"(,"reason":)", result.reason);
  if (result.rows >= 0) add_number(out, R"(,"rows":)", result.rows);
  if (result.duration.count() > 0) add_number(out, R"(,"duration_us":)", result.duration.count());
  add_list(out, R"(,"audit_rules":)", result.audit_rules);
  if (result.transaction != Fate::none) add_text(out, R"(,"transaction":)", name_of(result.transaction));
  out += '}';
}

std::string to_json(const Record& record) {
  std::string json;
  append_json(json, record);
  return json;
}

}  // namespace trias::audit
