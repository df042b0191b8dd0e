#include "audit/fields.hpp"

#include <fmt/chrono.h>
#include <fmt/compile.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <boost/json/serializer.hpp>

namespace trias::audit {
namespace {

void append_escaped(std::string& line, std::string_view valid_text) {
  thread_local boost::json::serializer serializer;
  serializer.reset(boost::json::string_view(valid_text));
  char chunk[512];
  while (!serializer.done()) line += serializer.read(chunk);
}

// Bytes that are not UTF-8, a character cut by the limit among them, become U+FFFD.
void append_text(std::string& line, std::string_view text, std::size_t limit = max_text_bytes) {
  text = text.substr(0, limit);
  if (std::all_of(text.begin(), text.end(), [](unsigned char byte) { return byte < 0x80; })) {
    append_escaped(line, text);
    return;
  }
  std::string valid;
  append_escaped(line, icu::UnicodeString::fromUTF8(text).toUTF8String(valid));
}

void append_member(std::string& line, std::string_view key, std::string_view text) {
  line += key;
  append_text(line, text);
}

void append_number(std::string& line, std::string_view key, std::int64_t number) {
  const fmt::format_int digits(number);
  line.append(key).append(digits.data(), digits.size());
}

void append_time(std::string& line) {
  thread_local std::time_t cached_second = -1;
  thread_local std::string cached_text;
  std::timespec now{};
  std::timespec_get(&now, TIME_UTC);
  if (now.tv_sec != cached_second) {
    cached_second = now.tv_sec;
    cached_text = fmt::format(R"(,"time":"{:%FT%T}.)", fmt::gmtime(now.tv_sec));
  }
  char fraction[16];
  char* end = fmt::format_to(fraction, FMT_COMPILE("{:06}Z\""), now.tv_nsec / 1000);
  line.append(cached_text).append(fraction, end);
}

void append_objects(std::string& line, std::string_view names) {
  line += R"(,"objects":[)";
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find('\0'));
    append_text(line, name);
    names.remove_prefix(std::min(names.size(), name.size() + 1));
    if (!names.empty()) line += ',';
  }
  line += ']';
}

}  // namespace

void append_intent(std::string& line, const Intent& intent) {
  append_time(line);
  append_member(line, R"(,"user":)", intent.user);
  if (!intent.end_user.empty()) append_member(line, R"(,"end_user":)", intent.end_user);
  append_member(line, R"(,"client":)", intent.client);
  if (!intent.application.empty()) append_member(line, R"(,"application":)", intent.application);
  if (!intent.database.empty()) append_member(line, R"(,"database":)", intent.database);
  append_member(line, R"(,"action":)", intent.action);
  append_objects(line, intent.objects);
  line += R"(,"statement":)";
  append_text(line, intent.statement, max_statement_bytes);
  if (intent.statement.size() > max_statement_bytes) {
    append_number(line, R"(,"statement_bytes":)", static_cast<std::int64_t>(intent.statement.size()));
  }
  if (intent.policy_version != 0) append_number(line, R"(,"policy_version":)", intent.policy_version);
}

void append_result(std::string& line, const Result& result) {
  constexpr std::array<std::string_view, 4> outcomes{R"("ok")", R"("denied")", R"("error")", R"("unknown")"};
  line.append(R"(,"outcome":)").append(outcomes.at(static_cast<std::size_t>(result.outcome)));
  if (!result.sqlstate.empty()) append_member(line, R"(,"sqlstate":)", result.sqlstate);
  if (!result.reason.empty()) append_member(line, R"(,"reason":)", result.reason);
  if (result.rows >= 0) append_number(line, R"(,"rows":)", result.rows);
  if (result.duration.count() > 0) append_number(line, R"(,"duration_us":)", result.duration.count());
}

}  // namespace trias::audit
