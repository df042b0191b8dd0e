// The grammar only finds the pieces, and takes nearly anything. Their meaning is checked after, where there
// is enough context to say what is wrong.
#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>
#include <map>
#include <tao/pegtl.hpp>

#include "audit/search/query.hpp"

namespace trias::audit {
namespace {

namespace peg = tao::pegtl;

namespace grammar {
struct Name : peg::plus<peg::not_at<peg::space>, peg::not_one<'=', '!', '~', '<', '>'>> {};
struct Operator : peg::plus<peg::one<'=', '!', '~', '<', '>'>> {};
template <char quote>
struct Quoted
    : peg::seq<peg::one<quote>, peg::star<peg::sor<peg::two<quote>, peg::not_one<quote>>>, peg::one<quote>> {
};
struct Unclosed : peg::seq<peg::one<'"', '\''>, peg::star<peg::any>> {};
struct Bare : peg::star<peg::not_at<peg::space>, peg::not_one<',', '|'>> {};
struct Value : peg::sor<Quoted<'"'>, Quoted<'\''>, Unclosed, Bare> {};
struct Stray : peg::plus<peg::not_at<peg::space>, peg::any> {};
struct Term : peg::seq<Name, peg::opt<Operator, peg::list<Value, peg::one<',', '|'>>>, peg::opt<Stray>> {};
struct Whole : peg::seq<peg::star<peg::sor<peg::space, Term, Stray>>, peg::eof> {};
}  // namespace grammar

struct Term {
  std::string_view name;
  std::string_view operation;
  std::vector<std::string_view> values;  // as written
};

struct Named {
  std::string_view name;
  Field field;
};

// clang-format off
constexpr std::array<Named, 22> fields{{
    {"user", Field::user}, {"end_user", Field::end_user}, {"client", Field::client},
    {"application", Field::application}, {"database", Field::database}, {"action", Field::action},
    {"object", Field::object}, {"column", Field::column}, {"masked", Field::masked}, {"hidden", Field::hidden},
    {"decrypted", Field::decrypted}, {"statement", Field::statement}, {"outcome", Field::outcome},
    {"sqlstate", Field::sqlstate}, {"reason", Field::reason}, {"rule", Field::rule},
    {"transaction", Field::transaction}, {"seq", Field::seq}, {"rows", Field::rows},
    {"policy_version", Field::policy_version}, {"since", Field::time}, {"until", Field::time}}};
// clang-format on

std::string lower(std::string text) {
  absl::AsciiStrToLower(&text);
  return text;
}

std::string unquoted(std::string_view value) {
  if (!value.starts_with('"') && !value.starts_with('\'')) return std::string(value);
  return boost::replace_all_copy(std::string(value.substr(1, value.size() - 2)), std::string(2, value[0]),
                                 std::string(1, value[0]));
}

std::optional<std::uint64_t> number_in(std::string_view text) {
  std::int64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size() || number < 0) return std::nullopt;
  return number;
}

std::optional<absl::Time> time_in(const std::string& text, absl::Time now) {
  static const std::map<char, int> seconds{{'s', 1}, {'m', 60}, {'h', 3'600}, {'d', 86'400}, {'w', 604'800}};
  if (!text.empty() && seconds.contains(text.back())) {
    const auto count = number_in(std::string_view(text).substr(0, text.size() - 1));
    if (count) return now - absl::Seconds(seconds.at(text.back())) * static_cast<std::int64_t>(*count);
  }
  const std::string spelling = boost::replace_first_copy(text, " ", "T");
  for (const char* format : {"%E4Y-%m-%d", "%E4Y-%m-%d%ET%H:%M", "%E4Y-%m-%d%ET%H:%M%Ez",
                             "%E4Y-%m-%d%ET%H:%M:%E*S", "%E4Y-%m-%d%ET%H:%M:%E*S%Ez"}) {
    if (absl::Time time; absl::ParseTime(format, spelling, &time, nullptr)) return time;
  }
  return std::nullopt;
}

class Reader {
 public:
  Reader(std::string_view text, Time now) : text_(text), now_(now) {}

  [[noreturn]] void fail(std::string_view at, const std::string& message, std::string help,
                         std::vector<std::string> choices = {}) const {
    throw QueryError(message, at.data() - text_.data(), at.size(), std::move(help), std::move(choices));
  }

  Condition condition_of(const Term& term) const {
    const std::string name = lower(std::string(term.name));
    const auto* named =
        std::find_if(fields.begin(), fields.end(), [&](const Named& each) { return each.name == name; });
    if (term.operation.empty()) fail_bare_word(term.name, named != fields.end());
    if (named == fields.end()) {
      std::vector<std::string> names;
      names.reserve(fields.size());
      for (const Named& each : fields) names.emplace_back(each.name);
      fail(term.name, "there is no such field", fmt::format("the fields are {}", fmt::join(names, ", ")),
           names);
    }
    Condition condition{named->field, term.operation.starts_with('!')};
    check_operator(term, condition.field);
    condition.is_substring = term.operation.ends_with('~') || condition.field == Field::statement;
    for (const std::string_view value : term.values) {
      if (value.empty())
        fail(value, "a value is missing", fmt::format("write {0}=VALUE, or {0}=\"\" for none", name));
      if (condition.field == Field::time) {
        condition.ranges.push_back(period_of(value, name == "since"));
      } else if (condition.field >= Field::seq) {
        condition.ranges.push_back(range_of(value, term.operation));
      } else {
        condition.texts.push_back(text_of(value, condition.field));
      }
    }
    return condition;
  }

  std::vector<Term> terms;

 private:
  [[noreturn]] void fail_bare_word(std::string_view word, bool is_field) const {
    const std::string name = lower(std::string(word));
    std::string help =
        "write FIELD=VALUE, and put a value that has spaces in quotes: action=\"create table\"";
    if (is_field) help = fmt::format("write {}=VALUE, with no space around the =", name);
    if (name == "and") help = "leave it out: a record must pass every condition";
    if (name == "or") help = "list the alternatives with commas: outcome=denied,error";
    if (name == "not") help = "write != for that: outcome!=ok";
    fail(word, "this is not a condition", help);
  }

  void check_operator(const Term& term, Field field) const {
    std::vector<std::string_view> allowed{"=", "!=", "~", "!~"};
    if (field == Field::outcome || field == Field::transaction) allowed = {"=", "!="};
    if (field >= Field::seq) allowed = {"=", "!=", "<", "<=", ">", ">="};
    if (field == Field::time) allowed = {"="};
    if (std::find(allowed.begin(), allowed.end(), term.operation) != allowed.end()) return;
    fail(term.operation, fmt::format("{} does not take this operator", term.name),
         fmt::format("it takes {}", fmt::join(allowed, " ")));
  }

  std::string text_of(std::string_view value, Field field) const {
    if (field == Field::sqlstate) return absl::AsciiStrToUpper(unquoted(value));
    if (field == Field::action) return lower(unquoted(value));
    if (field != Field::outcome && field != Field::transaction) return unquoted(value);
    const std::vector<std::string> choices =
        field == Field::outcome
            ? std::vector<std::string>{"ok", "denied", "error", "unknown"}
            : std::vector<std::string>{"committed", "rolled_back", "prepared", "unknown", "none"};
    std::string text = lower(unquoted(value));
    if (std::find(choices.begin(), choices.end(), text) != choices.end()) return text;
    fail(value, field == Field::outcome ? "there is no such outcome" : "no transaction ends in that way",
         fmt::format("it is one of {}", fmt::join(choices, ", ")), choices);
  }

  Range range_of(std::string_view value, std::string_view operation) const {
    const std::string text = unquoted(value);
    const std::size_t dots = operation == "=" || operation == "!=" ? text.find("..") : std::string::npos;
    const auto low = number_in(text.substr(0, dots));
    const auto high = dots == std::string::npos ? low : number_in(text.substr(dots + 2));
    if (!low || !high)
      fail(value, "this is not a whole number", "write one such as 42 or, after =, a range such as 10..20");
    if (*low > *high) fail(value, "this range is empty", "put the lower number first");
    if (operation == "<") return *low == 0 ? Range{} : Range{0, *low - 1};
    if (operation == "<=") return {0, *low};
    if (operation.starts_with('>')) return {operation == ">" ? *low + 1 : *low, UINT64_MAX};
    return {*low, *high};
  }

  Range period_of(std::string_view value, bool is_since) const {
    const std::optional<absl::Time> time = time_in(unquoted(value), absl::FromUnixMicros(now_));
    if (!time) {
      fail(value, "this is not a time",
           "write how long ago, as in 90s, 15m, 2h, 7d or 4w, or a date, as in 2027-01-31 or "
           "2027-01-31T14:30:00+08:00");
    }
    const std::uint64_t edge = std::max<Time>(absl::ToUnixMicros(*time), 1);
    return is_since ? Range{edge, UINT64_MAX} : Range{0, edge - 1};
  }

  std::string_view text_;
  Time now_;
};

template <typename Rule>
struct Collect {
  template <typename Input>
  static void apply(const Input& input, Reader& reader) {
    const std::string_view text = input.string_view();
    if constexpr (std::is_same_v<Rule, grammar::Name>) reader.terms.push_back({text});
    if constexpr (std::is_same_v<Rule, grammar::Operator>) reader.terms.back().operation = text;
    if constexpr (std::is_same_v<Rule, grammar::Value>) reader.terms.back().values.push_back(text);
    if constexpr (std::is_same_v<Rule, grammar::Unclosed>) {
      reader.fail(text.substr(0, 1), "this quote is never closed",
                  "close it; a quote inside a value is written twice");
    }
    if constexpr (std::is_same_v<Rule, grammar::Stray>) {
      reader.fail(text, "this is not a condition",
                  "write FIELD=VALUE with no space inside, and a space before the next");
    }
  }
};

}  // namespace

Query Query::parse(std::string_view text, Time now) {
  Reader reader(text, now);
  peg::parse<grammar::Whole, Collect>(peg::memory_input(text.data(), text.size(), "query"), reader);
  Query query;
  for (const Term& term : reader.terms) query.conditions.push_back(reader.condition_of(term));
  return query;
}

}  // namespace trias::audit
