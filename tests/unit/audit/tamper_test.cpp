#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "audit/verify/export.hpp"
#include "audit/write/encoder.hpp"
#include "tests/unit/audit/scratch_log.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;
using Entries = std::vector<std::string>;

// Ten records in each of three segments. The first is compressed, and the log is closed.
struct ThreeSegments : ScratchLog {
  ThreeSegments() {
    add(10);
    log->rotate();
    for (int more = 0; more < 2; ++more) {
      add(10);
      close();
      if (more == 0) open();
    }
  }

  Entries entries(std::uint64_t number) const {
    const std::string text = files.read(segment(number));
    std::string_view rest = std::string_view(text).substr(plain_preamble.size());
    Entries all;
    while (const auto entry = take_entry(rest)) all.emplace_back(entry->chained.data(), entry->size());
    return all;
  }
  void write(std::uint64_t number, const Entries& all) const {
    files.write(segment(number), fmt::format("{}{}", plain_preamble, fmt::join(all, "")));
  }
  std::uint64_t first_bad() {
    const Verification result = verify();
    return result.faults.empty() ? 0 : result.faults.front().record;
  }
};

Entry parsed(std::string_view bytes) { return take_entry(bytes).value(); }

Entries::iterator entry_of(Entries& all, Kind kind, std::uint64_t sequence) {
  return std::find_if(all.begin(), all.end(), [&](const std::string& bytes) {
    return parsed(bytes).kind == kind && Cursor(parsed(bytes).body).number() == sequence;
  });
}

// As someone would who knows the format, but not the key.
void repair_tags(Entries& all) {
  crypto::HashChain chain = Checkpoint::read(parsed(all.front()).body).at.chain;
  for (std::string& bytes : all) {
    chain.add(parsed(bytes).chained);
    bytes.replace(bytes.size() - tag_bytes, tag_bytes, chain.view().substr(0, tag_bytes));
  }
}

std::string exported(ScratchLog& log, std::string_view query, const crypto::SigningKey* key) {
  ExportWriter writer;
  std::string text;
  log->search({Query::parse(query, 0), [&](const Record& record) {
                 writer.add(record, text);
                 return true;
               }});
  writer.finish(query, 0, key, text);
  return text;
}

Verification checked(const std::string& text, const crypto::SigningKey& key) {
  std::istringstream lines(text);
  return verify_export(lines, key.public_key());
}

}  // namespace

TEST_CASE("a change to any byte of any segment is found, and so is a cut anywhere") {
  ThreeSegments log;
  REQUIRE(log.faults() == "");
  CHECK(log.verify().records == 30);
  for (const std::uint64_t number : {1, 3}) {
    const std::string whole = log.files.read(log.segment(number));
    const auto is_caught = [&](const std::string& damaged) {
      fs::remove(log.files / log.segment(number));  // ext4 would sync a file that is written over
      log.files.write(log.segment(number), damaged);
      const std::uint64_t record = log.first_bad();
      return record >= 1 && record <= number * 10 + 1;
    };
    for (std::size_t place = 0; place < whole.size(); ++place) {
      CAPTURE(place);
      std::string changed = whole;
      changed[place] = static_cast<char>(changed[place] ^ (1 << (place % 8)));
      CHECK(is_caught(changed));
      CHECK(is_caught(whole.substr(0, place)));
    }
    CHECK(is_caught(whole + '\0'));
    CHECK_FALSE(is_caught(whole));
  }
}

TEST_CASE("the first bad record is named, before a restart and after it") {
  ThreeSegments log;
  Entries all = log.entries(3);
  const auto intent = entry_of(all, Kind::intent, 25);
  SUBCASE("an edit") { (*intent)[5] ^= 1; }
  SUBCASE("an edited outcome") { (*entry_of(all, Kind::outcome, 25))[5] ^= 1; }
  SUBCASE("a removal") { all.erase(intent); }
  SUBCASE("a reordering") { std::iter_swap(intent, entry_of(all, Kind::intent, 27)); }
  SUBCASE("a repetition") { all.insert(intent, *entry_of(all, Kind::intent, 22)); }
  SUBCASE("a cut tail") { all.erase(intent, all.end()); }
  const std::string whole = log.files.read(log.segment(3));
  log.write(3, all);
  const std::string evidence = log.files.read(log.segment(3));
  CHECK(log.first_bad() == 25);
  log.open();
  CHECK(log->record({}, {}) == 31);
  log->rotate();
  CHECK(log.first_bad() == 25);
  CHECK(log.search().back() == 31);
  log.close();
  CHECK(log.first_bad() == 25);
  CHECK(log.files.read(log.segment(3)) == evidence);
  log.files.write(log.segment(3), whole);
  CHECK(log.faults() == "");
}

TEST_CASE("a chain that is worked out again does not pass for the signed one") {
  ThreeSegments log;
  Entries all = log.entries(3);
  (*entry_of(all, Kind::intent, 25))[5] ^= 1;
  SUBCASE("with the checkpoints") {}
  SUBCASE("without them") { all.pop_back(); }
  repair_tags(all);
  log.write(3, all);
  CHECK(log.first_bad() >= 21);
  CHECK(log.first_bad() <= 25);
}

TEST_CASE("a missing segment is named, wherever it was") {
  for (const std::uint64_t number : {1, 2, 3}) {
    ThreeSegments log;
    fs::remove(log.files / log.segment(number));
    const std::string expected = fmt::format("{}: {:08}.log is missing\n", number * 10 - 9, number);
    CHECK(log.faults() == expected);
    log.open();
    CHECK(log.faults() == expected);
  }
}

TEST_CASE("segments can't be swapped, added or all removed") {
  ThreeSegments log;
  std::uint64_t expected = 11;
  SUBCASE("swapped") {
    const std::string second = log.files.read(log.segment(2));
    log.files.write(log.segment(2), log.files.read(log.segment(3)));
    log.files.write(log.segment(3), second);
  }
  SUBCASE("added") {
    log.files.write(log.segment(4), log.files.read(log.segment(3)));
    expected = 31;
  }
  SUBCASE("removed, with the head") {
    fs::remove_all(log.folder);
    fs::remove(head_path(log.folder));
    expected = 1;
  }
  CHECK(log.first_bad() == expected);
  log.open();
  CHECK(log.first_bad() == expected);
}

TEST_CASE("removing or forging the head does not hide a cut") {
  ThreeSegments log;
  const Checkpoint closing = Checkpoint::read(parsed(log.entries(2).back()).body);
  fs::remove(log.files / log.segment(3));
  SUBCASE("removed") { fs::remove(head_path(log.folder)); }
  SUBCASE("made from a checkpoint in the log") { log.files.write("audit.head", closing.json()); }
  CHECK(log.first_bad() == 21);
  log.open();
  log.close();
  CHECK(log.first_bad() == 21);
}

TEST_CASE("after a crash, what the head covers can't pass for a torn write") {
  ScratchLog log;
  log.add(10);
  const Checkpoint head = log->checkpoint();
  log.crash(head.json());
  fs::resize_file(log.files / log.segment(1), head.at.offset - 1);
  CHECK(log.faults() != "");
  log.open();
  CHECK(log.faults() != "");
}

TEST_CASE("a log that is cut while it is written goes on in a new segment") {
  ScratchLog log;
  log.add(10);
  log->sync();
  fs::resize_file(log.files / log.segment(1), 300);
  CHECK_THROWS_AS(log->sync(), WriteError);
  const auto sequence = log->record({.user = "after"}, {});
  CHECK(log.search("user=after") == Sequences{sequence});
  CHECK(log.faults() != "");
}

TEST_CASE("only a checkpoint from off the host shows that the head was put back too") {
  ThreeSegments log;
  const std::string old_head = log.files.read("audit.head");
  log.open();
  log.add(5);
  const Checkpoint kept = Checkpoint::from_json(log->checkpoint().json()).value();
  log.add(5);
  CHECK(log.verify(kept).faults.empty());
  log.close();
  fs::remove(log.files / log.segment(4));
  log.files.write("audit.head", old_head);
  CHECK(log.faults() == "");
  CHECK(log.verify(kept).faults.at(0).record == 31);
  log.now += log.second;  // or the same records would make the same log again
  log.open();
  log.add(50);
  log.close();
  CHECK(log.verify(kept).faults.at(0).record == 31);

  Checkpoint foreign = kept;
  foreign.sign(crypto::SigningKey(std::string(32, 'x')));
  CHECK(log.verify(foreign).faults.at(0).text == "the checkpoint is not signed by this log's key");
  CHECK_FALSE(Checkpoint::from_json(boost::replace_first_copy(kept.json(), "\"seq\":35", "\"seq\":34")));
}

TEST_CASE("a copy with no head must end in a closing checkpoint") {
  ThreeSegments log;
  fs::remove(head_path(log.folder));
  const auto faults = [&](const crypto::SigningKey& key) {
    return verify_folder(log.folder, key.public_key(), Ending::copy).faults;
  };
  CHECK(faults(log.key).empty());
  CHECK(faults(crypto::SigningKey(std::string(32, 'x'))).at(0).record == 1);
  Entries all = log.entries(3);
  all.pop_back();
  log.write(3, all);
  CHECK(faults(log.key).at(0).record == 31);
}

TEST_CASE("an export verifies, whatever it is of, and only as it was signed") {
  ScratchLog log;
  log.add(6);
  CHECK(checked(exported(log, "user=nobody", &log.key), log.key).faults.empty());
  CHECK_FALSE(checked(exported(log, "", nullptr), log.key).faults.empty());
  const std::string whole = exported(log, "user=bob", &log.key);
  CHECK(checked(whole, log.key).faults.empty());
  CHECK(checked(whole, log.key).records == 3);
  CHECK(checked(whole, crypto::SigningKey(std::string(32, 'x'))).faults.at(0).record == 2);
  CHECK_FALSE(checked(whole + whole, log.key).faults.empty());
  for (std::size_t place = 0; place < whole.size(); ++place) {
    CAPTURE(place);
    std::string changed = whole;
    changed[place] = static_cast<char>(changed[place] ^ (1 << (place % 8)));
    CHECK_FALSE(checked(changed, log.key).faults.empty());
    CHECK_FALSE(checked(whole.substr(0, place), log.key).faults.empty());
  }
}

}  // namespace trias::audit
