#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "audit/search/indexes.hpp"
#include "tests/unit/audit/scratch_log.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;

// The message, the text at fault and the help.
std::string fault_in(std::string_view query) {
  try {
    Query::parse(query, 0);
  } catch (const QueryError& error) {
    return fmt::format("{} [{}] {}", error.what(), query.substr(error.offset, error.length), error.help);
  }
  return "no fault";
}

// Random work, some of it left open for long, and what a search should make of it.
struct Model {
  void step(ScratchLog& log) {
    log.now += static_cast<Time>(random() % log.second);
    Record record{.time = log.now,
                  .intent = {.user = pick({"ada"sv, "bob"sv, "eve"sv}),
                             .objects = random() % 100 == 0 ? "public.rare\0"sv : "public.common\0"sv,
                             .policy_rules = random() % 100 == 0 ? "watch\0"sv : "",
                             .has_transaction = true}};
    record.sequence = log->begin(record.intent);
    open.push_back(record.sequence);
    records[record.sequence] = record;
    while (!open.empty() && random() % 100 < 66) {
      const auto chosen =
          open.end() - 1 -
          static_cast<int>(random() %
                           (random() % 20 == 0 ? open.size() : std::min<std::size_t>(open.size(), 3)));
      Record& advanced = records[*chosen];
      if (std::exchange(advanced.is_finished, true)) {
        log->settle(*chosen, advanced.result.transaction = pick({Fate::committed, Fate::rolled_back}));
        open.erase(chosen);
        continue;
      }
      advanced.result = {.outcome = random() % 100 == 0 ? Outcome::denied : Outcome::ok,
                         .rows = static_cast<std::int64_t>(random() % 5),
                         .audit_rules = random() % 100 == 0 ? "watch\0"sv : "",
                         .is_dismissed = random() % 10 == 0};
      log->finish(*chosen, advanced.result);
    }
  }

  std::vector<std::string> expected(const Query& query) const {
    std::vector<std::string> lines;
    for (const auto& each : records) {
      const auto passes = [&](const Condition& condition) {
        return condition.is_met_by(each.second) != condition.is_negated;
      };
      if (each.second.result.is_dismissed ||
          !std::all_of(query.conditions.begin(), query.conditions.end(), passes))
        continue;
      lines.push_back(to_json(each.second));
    }
    return lines;
  }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  std::mt19937 random{7};
  std::map<std::uint64_t, Record> records;
  Sequences open;
};

}  // namespace

TEST_CASE("each field and operator of the language finds its records") {
  ScratchLog log;
  log->record(
      {"ada", "eve", "10.0.0.1:5", "psql", "shop", "select", "public.staff\0"sv, "SELECT pay FROM staff", 3,
       "public.staff.pay\0"sv, "public.staff.card\0"sv, "", "", "mask\0"sv, "", true},
      {.outcome = Outcome::ok, .rows = 10, .transaction = Fate::committed});
  log.now += 3'600 * log.second;
  log->record({.user = "o'neil, \"b\"",
               .client = "[::1]:7",
               .action = "create table",
               .objects = "hr.\"My staff\"\0"sv},
              {.outcome = Outcome::denied,
               .sqlstate = "0A000",
               .reason = "needs approval",
               .audit_rules = "ddl\0"sv});
  log.now += 3'600 * log.second;
  log->begin({.user = "Ada", .client = "10.0.0.10:5", .objects = "old_staff\0"sv});
  for (const auto& each :
       std::vector<std::pair<std::string, Sequences>>{{" ", {1, 2, 3}},
                                                      {"user=ada", {1}},
                                                      {"USER~ADA", {1, 3}},
                                                      {"user!=ada", {2, 3}},
                                                      {"user!~ada", {2}},
                                                      {"user=ada,Ada", {1, 3}},
                                                      {"user=ada|Ada", {1, 3}},
                                                      {"user!=ada,Ada", {2}},
                                                      {"user=ada user=Ada", {}},
                                                      {R"(user='o''neil, "b"')", {2}},
                                                      {R"(user="o'neil, ""b""")", {2}},
                                                      {"end_user=eve", {1}},
                                                      {"end_user=''", {2, 3}},
                                                      {"client=10.0.0.1", {1}},
                                                      {"client=::1", {2}},
                                                      {"client=10.0.0.10:5", {3}},
                                                      {"application=psql database=shop", {1}},
                                                      {"action='CREATE TABLE'", {2}},
                                                      {"object=staff", {1}},
                                                      {"object=public.staff", {1}},
                                                      {"object=hr.staff", {}},
                                                      {"object='My staff'", {2}},
                                                      {"object!=staff", {2, 3}},
                                                      {"column=pay", {1}},
                                                      {"column=staff.card", {1}},
                                                      {"masked=pay", {}},
                                                      {"masked=card", {1}},
                                                      {"statement='from STAFF'", {1}},
                                                      {"outcome=denied,unknown", {2, 3}},
                                                      {"outcome!=ok", {2, 3}},
                                                      {"sqlstate=0a000 reason~approval", {2}},
                                                      {"rule=mask,ddl", {1, 2}},
                                                      {"rule!=ddl", {1, 3}},
                                                      {"transaction=committed", {1}},
                                                      {"seq=1,3", {1, 3}},
                                                      {"seq=2..9", {2, 3}},
                                                      {"seq!=2", {1, 3}},
                                                      {"seq>2", {3}},
                                                      {"seq<=2", {1, 2}},
                                                      {"seq<0", {}},
                                                      {"rows>=10", {1}},
                                                      {"policy_version=3", {1}},
                                                      {"since=90m", {2, 3}},
                                                      {"since=1h until=1s", {2}},
                                                      {"since=99999999999999w", {1, 2, 3}},
                                                      {"until=2027-01-15", {}},
                                                      {"until=2027-01-15T09:00", {1}},
                                                      {"since='2027-01-15 09:00:01'", {3}},
                                                      {"since=2027-01-15T17:00:00+08:00", {2, 3}},
                                                      {"since=2027-01-15T09:00:00.000001Z", {3}}}) {
    CAPTURE(each.first);
    CHECK(log.search(each.first) == each.second);
  }
}

TEST_CASE("a fault in a query is pointed at, with the way forward") {
  for (const auto& each : std::vector<std::pair<std::string, std::string>>{
           {"user=ada usr=bob", "there is no such field [usr] the fields are user, end_user"},
           {"outcome=ok,deny", "there is no such outcome [deny] it is one of ok, denied"},
           {"user = ada", "this is not a condition [=] write FIELD=VALUE with no space"},
           {"ada", "this is not a condition [ada] write FIELD=VALUE"},
           {"user=a OR user=b", "this is not a condition [OR] list the alternatives"},
           {"user=", "a value is missing []"},
           {"user=a,", "a value is missing []"},
           {"user='ada", "this quote is never closed [']"},
           {"user='a'b", "this is not a condition [b]"},
           {"user==ada", "user does not take this operator [==] it takes = != ~ !~"},
           {"since>2h", "since does not take this operator [>]"},
           {"since=2", "this is not a time [2] write how long ago"},
           {"until=2027-02-30", "this is not a time [2027-02-30]"},
           {"seq=-1", "this is not a whole number [-1]"},
           {"seq=99999999999999999999", "this is not a whole number"},
           {"seq=9..2", "this range is empty [9..2]"}}) {
    CHECK(fault_in(each.first).substr(0, each.second.size()) == each.second);
  }
}

TEST_CASE("a search agrees with a plain model, whatever has become of the indexes") {
  ScratchLog log;
  Model model;
  const auto compare = [&] {
    for (const char* text : {"", "user=ada object=rare", "outcome=denied", "outcome=unknown",
                             "outcome!=ok user!=eve", "rule=watch", "rule!=watch object=rare",
                             "transaction=rolled_back rows>3", "since=20m until=15m", "seq=990..1010"}) {
      CAPTURE(text);
      const Query query = Query::parse(text, log.now);
      for (const bool is_newest_first : {false, true}) {
        std::vector<std::string> lines;
        const auto keep = [&](const Record& record) { return !lines.emplace_back(to_json(record)).empty(); };
        CHECK(log->search({query, keep, is_newest_first}).empty());
        if (is_newest_first) std::reverse(lines.begin(), lines.end());
        CHECK(lines == model.expected(query));
      }
    }
  };
  for (int count = 1; count < 4'000; ++count) {
    model.step(log);
    if (count % 1'000 == 0) log->rotate();
    if (count % 37 == 0) log->find(count);  // the open segment's index grows in steps
  }
  compare();
  log.close();
  log.open();
  std::string index = log.files.read("audit/00000002.index");
  log.files.write("audit/00000001.index", index);
  index[index.size() / 2] ^= 1;
  log.files.write("audit/00000002.index", index);
  fs::remove(index_path(log.folder, 3));
  compare();
  CHECK(fs::exists(index_path(log.folder, 3)));
}

TEST_CASE("a search of a damaged segment warns, and finds its feet again") {
  ScratchLog log;
  log.add(500);
  log->rotate();
  const std::string whole = log.files.read(log.segment(1));
  log.files.write(log.segment(1), std::string(whole).replace(whole.size() / 2, 3, "bad"));
  const Sequences found = log.search("user=bob");
  CHECK(found.size() > 150);
  CHECK(found.back() == 500);
  CHECK(log.warnings.size() == 1);
}

TEST_CASE("no damage to a plain segment upsets a search") {
  ScratchLog log;
  log.add(200);
  log.close();
  const std::string whole = log.files.read(log.segment(1));
  Indexes indexes(log.folder, "key");
  std::mt19937 random(3);
  for (int round = 0; round < 300; ++round) {
    std::string damaged = whole;
    for (int count = 0; count < 3; ++count) damaged[random() % damaged.size()] = static_cast<char>(random());
    log.files.write(log.segment(round + 2), damaged);
    fs::remove(log.files / log.segment(round + 1));
    const auto show = [](const Record& record) { return !to_json(record).empty(); };
    const Position end{static_cast<std::uint64_t>(round + 2), no_limit};
    CHECK_NOTHROW(run_search({Query::parse("user=ada outcome=ok", 0), show}, indexes, end));
  }
}

}  // namespace trias::audit
