#include <sys/resource.h>

#include <boost/json/parse.hpp>
#include <csignal>
#include <future>
#include <thread>

#include "tests/unit/audit/scratch_log.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;
using namespace std::literals;

json::object shown(ScratchLog& log, std::uint64_t sequence) {
  return json::parse(log->find(sequence).value().json).as_object();
}

bool happens(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 2'000 && !condition(); ++tries) std::this_thread::sleep_for(5ms);
  return condition();
}

// Writes beyond it fail part of the way through, as on a disk that fills.
struct FileSizeLimit {
  explicit FileSizeLimit(std::uint64_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit limit{bytes, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before); }
  rlimit before{};
};

}  // namespace

TEST_CASE("a record shows all that it was given, and its values only as a flag") {
  ScratchLog log;
  const auto sequence =
      log->begin({"ada", "eve", "10.0.0.1:5", "psql", "shop", "select", "public.a\0public.b\0"sv, "SELECT ?",
                  3, "a.x\0"sv, "a.m\0"sv, "a.h\0"sv, "a.d\0"sv, "mask\0"sv, "\0sealed"sv, true});
  log->finish(sequence, {Outcome::error, "22012", "why", 0, 7us, "watch\0"sv});
  log->settle(sequence, Fate::rolled_back);
  const Log::Found found = log->find(sequence).value();
  CHECK(found.sealed_values == "\0sealed"sv);
  CHECK(
      found.json ==
      R"({"seq":1,"time":"2027-01-15T08:00:00.000000Z","user":"ada","end_user":"eve","client":"10.0.0.1:5",)"
      R"("application":"psql","database":"shop","action":"select","objects":["public.a","public.b"],)"
      R"("statement":"SELECT ?","policy_version":3,"columns":["a.x"],"masked":["a.m"],"hidden":["a.h"],)"
      R"("decrypted":["a.d"],"policy_rules":["mask"],"values":true,"outcome":"error","sqlstate":"22012",)"
      R"("reason":"why","rows":0,"duration_us":7,"audit_rules":["watch"],"transaction":"rolled_back"})");
  CHECK_FALSE(log->find(sequence + 1));
  CHECK(fs::status(log.files / log.segment(1)).permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("an outcome and a fate may come segments later, or never") {
  ScratchLog log;
  const auto late = log->begin({.has_transaction = true});
  const auto never = log->begin({});
  const auto dismissed = log->begin({});
  log->rotate();
  log->finish(late, {.outcome = Outcome::ok, .rows = 4});
  log->finish(dismissed, {.outcome = Outcome::ok, .is_dismissed = true});
  CHECK(shown(log, late).at("transaction") == "unknown");
  log->rotate();
  log->settle(late, Fate::committed);
  CHECK(shown(log, late).at("rows") == 4);
  CHECK(log.search("outcome=ok transaction=committed") == Sequences{late});
  CHECK(log.search("outcome=unknown transaction=none") == Sequences{never});
  CHECK(log.search() == Sequences{late, never});
}

TEST_CASE("text is cut to its limits, and stays text") {
  ScratchLog log;
  std::string names;
  for (int i = 0; i < 200; ++i) names += std::string(2'000, 'n') + '\0';
  const std::string values(max_values_bytes, 'v');
  const std::string name = std::string(1'023, 'u') + "é";
  log->record({name, "\x1b[2J\x7f\xc2\x9b\xe2\x80\xae\xff\"\\\n库😀", "", "", "", "", names,
               std::string(9'000, 's'), 0, names, names, names, names, names, values},
              {.outcome = Outcome::ok, .audit_rules = names});
  log->rotate();
  const json::object record = shown(log, 1);
  CHECK(record.at("user").as_string() == std::string(1'023, 'u') + "\uFFFD");
  CHECK(record.at("statement").as_string().size() == max_statement_bytes);
  CHECK(record.at("statement_bytes") == 9'000);
  CHECK(record.at("objects").as_array().size() == 65);
  CHECK(record.at("objects").as_array().front().as_string().size() == max_text_bytes);
  CHECK(record.at("objects").as_array().back() == "...");
  CHECK(log->find(1)->json.find(R"("\u001b[2J\u007f\u009b\u202e)"
                                "\uFFFD"
                                R"(\"\\\n库😀")") != std::string::npos);
  CHECK(log->find(1)->sealed_values == values);
  CHECK_THROWS_AS(log->begin({.values = values + "v"}), WriteError);
  CHECK(log.faults() == "");
}

TEST_CASE("threads write, wait and search while segments turn over, and nothing is lost") {
  ScratchLog log({.segment_bytes = 4'000});
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 10; ++round) {
          log.add(100);
          log->sync();
          CHECK(log->find(log->record({}, {.outcome = Outcome::ok})));
          std::this_thread::sleep_for(10ms);
        }
      });
    }
  }
  CHECK(happens([&] { return segments_in(log.folder).size() > 1; }));
  log->rotate();
  CHECK(log.search("outcome=ok").size() == 4'040);
  CHECK(log.faults() == "");
}

TEST_CASE("an outcome is written, and then signed, with no further call") {
  ScratchLog log;
  log.add(1);
  log->sync();
  log.add(1);
  CHECK(happens(
      [&] { return check_segment(log.folder, 1, log.key.public_key()).last_signed.at.next_sequence == 3; }));
  CHECK(read_head(log.folder, log.key.public_key()).value().at.next_sequence == 3);
}

TEST_CASE("closed segments are compressed, and numbers go on across restarts") {
  ScratchLog log;
  log.add(2'000);
  log.close();
  const std::size_t plain = log.files.read(log.segment(1)).size();
  log.files.write("audit/00000001.log.7.draft", "left by a crash");
  log.open();
  CHECK(log->record({}, {}) == 2'001);
  log->rotate();
  CHECK(log.files.read(log.segment(1)).size() < plain * 3 / 4);
  CHECK_FALSE(fs::exists(log.folder / "00000001.log.7.draft"));
  CHECK(log.verify().records == 2'001);
  CHECK(log.faults() == "");
}

TEST_CASE("one process writes a log, and makes it only once") {
  ScratchLog log;
  CHECK_THROWS_AS(Log(log.folder, log.seed, Start::resume), WriteError);
  log.close();
  CHECK_THROWS_AS(log.open(Start::create), WriteError);
}

TEST_CASE("a write that fails halfway leaves nothing behind, and outcomes wait for room") {
  ScratchLog log;
  log.add(100);
  const auto open = log->begin({.user = "early"});
  {
    const FileSizeLimit limit(fs::file_size(log.files / log.segment(1)) + 5);
    CHECK_THROWS_AS(log->begin({.user = "refused"}, Room::reserve), WriteError);
    log->finish(open, {.outcome = Outcome::denied});
    CHECK_THROWS_AS(log->sync(), WriteError);
  }
  CHECK(log->record({.user = "refused"}, {}) == open + 1);
  CHECK(log.search("user=refused") == Sequences{open + 1});
  CHECK(log.search("outcome=denied") == Sequences{open});
  CHECK(log.faults() == "");
}

TEST_CASE("a statement whose own write fails is refused, and recorded as that later") {
  ScratchLog log;
  log.add(1);
  log->sync();
  {
    const FileSizeLimit limit(fs::file_size(log.files / log.segment(1)) + 5);
    CHECK_THROWS_AS(log->begin({.user = "first"}), WriteError);
    CHECK_THROWS_AS(log->begin({.user = "second"}), WriteError);
    CHECK_THROWS_AS(log->sync(), WriteError);
  }
  CHECK(log->begin({.user = "third"}) == 3);
  CHECK(log.search("user=first sqlstate=58030") == Sequences{2});
  CHECK(log.faults() == "");
}

TEST_CASE("a write that a crash tore is no alarm, wherever it ends") {
  for (const std::size_t cut : {0, 1, 7, 20, 33}) {
    for (const std::string& garbage : {""s, std::string(4'096, '\0')}) {
      ScratchLog log;
      log.add(3);
      const std::string head = log->checkpoint().json();
      log->begin({.user = "torn, with a name that is long enough to hold every cut"});
      log.crash(head);
      const std::string whole = log.files.read(log.segment(1));
      log.files.write(log.segment(1), whole.substr(0, whole.size() - cut) + garbage);
      CHECK(log.faults() == "");
      log.open();
      CHECK(log.faults() == "");
      CHECK(log.search("outcome=unknown").size() == (cut == 0 ? 1 : 0));
      CHECK(log.search("action='audit recovery'").size() == 1);
      log.close();
      CHECK(log.faults() == "");
    }
  }
}

TEST_CASE("retention removes the oldest segments, and only it may") {
  ScratchLog log({.keep_days = 2});
  for (int day = 0; day < 5; ++day) {
    log.add(10);
    log->rotate();
    log.now += 86'400 * log.second;
  }
  CHECK(segments_in(log.folder) == Sequences{4, 5, 6});
  CHECK(log.search("action='audit retention'").size() == 3);
  CHECK(log.search().front() == 31);
  log.close();
  CHECK(log.faults() == "");
  log.settings.keep_days = 0;
  log.open();
  CHECK(log.faults() == "");
  fs::remove(log.files / log.segment(4));
  CHECK(log.faults() == "31: 00000004.log is missing\n");
}

TEST_CASE("retention keeps to a size, and padding a file removes nothing") {
  ScratchLog log({.keep_bytes = 40'000});
  log.add(100);
  log->rotate();
  log.files.write("audit/00000001.index", std::string(100'000, 'x'));
  log.files.write("audit/00000000.log", std::string(100'000, 'x'));
  log->rotate();
  CHECK(log.search().size() == 100);
  for (int round = 0; round < 8; ++round) {
    log.add(300);
    log->rotate();
  }
  std::uint64_t total = 0;
  for (const auto& file : fs::directory_iterator(log.folder)) total += file.file_size();
  CHECK(total > 20'000);
  CHECK(total < 41'000);
  CHECK(log.faults() == "");
}

}  // namespace trias::audit
