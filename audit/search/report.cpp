#include "audit/search/report.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <map>

namespace trias::audit {
namespace {

enum class Heading : char { read, write, refusal, administration };
constexpr std::array<std::string_view, 4> headings{"read", "write", "refusal", "administration"};
constexpr std::array<std::string_view, 7> key_members{"user",   "end_user", "database", "object",
                                                      "action", "outcome",  "reason"};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

std::optional<Heading> heading_of(const Record& record) {
  const Intent& intent = record.intent;
  if (record.result.outcome == Outcome::denied) return Heading::refusal;
  if (intent.action == "login") return std::nullopt;
  const std::string_view verb = intent.action.substr(0, intent.action.find(' '));
  // Whatever is in no database came through the admin API, or from the host.
  if (intent.database.empty() ||
      is_one_of(verb, {"create", "alter", "drop", "truncate", "grant", "revoke", "reassign", "comment",
                       "security", "import", "audit", "noaudit"})) {
    return Heading::administration;
  }
  if (intent.objects.empty()) return std::nullopt;
  const bool copies_in =
      verb == "copy" && absl::StrContains(absl::AsciiStrToLower(std::string(intent.statement)), "from stdin");
  return copies_in || is_one_of(verb, {"insert", "update", "delete", "merge"}) ? Heading::write
                                                                               : Heading::read;
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  return icu::UnicodeString::fromUTF8(text).toUTF8String(valid);
}

}  // namespace

bool Report::add(const Record& record) {
  const std::optional<Heading> heading = heading_of(record);
  if (!heading) return true;
  const Intent& intent = record.intent;
  std::string_view objects = intent.objects;
  do {
    key_.assign(1, static_cast<char>(*heading));
    for (const std::string_view text :
         {intent.user, intent.end_user, intent.database, take_name(objects), intent.action,
          name_of(record.result.outcome), heading == Heading::refusal ? record.result.reason : ""}) {
      key_.append(text.substr(0, text.find('\0'))) += '\0';
    }
    Total& total = totals_[key_];
    ++total.count;
    total.rows += std::max<std::int64_t>(record.result.rows, 0);
    total.times.include(record.time);
  } while (!objects.empty());
  return totals_.size() <= max_rows;
}

boost::json::array Report::rows() const {
  boost::json::array rows;
  for (const auto& [key, total] : std::map<std::string_view, Total>(totals_.begin(), totals_.end())) {
    boost::json::object row{{"section", headings.at(key[0])}};
    std::string_view texts = key.substr(1);
    for (const std::string_view member : key_members) row[member] = valid_utf8(take_name(texts));
    row["count"] = total.count;
    row["rows"] = total.rows;
    row["first"] = format_time(static_cast<Time>(total.times.low));
    row["last"] = format_time(static_cast<Time>(total.times.high));
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace trias::audit
