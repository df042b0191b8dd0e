#include "audit/log.hpp"

#include <doctest/doctest.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <thread>
#include <vector>

#include "audit/fields.hpp"
#include "audit/segment.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;
using namespace std::chrono_literals;
using namespace std::string_view_literals;
using Lines = std::vector<std::string>;

const std::string first = "audit/00000001.log";
const std::string second = "audit/00000002.log";
const Intent login{.user = "ada", .client = "[::1]:9", .action = "login"};
const Result ok{.outcome = Outcome::ok};

std::string header(std::uint64_t first_sequence) {
  return R"({"format":"trias-audit","version":1,"first_seq":)" + std::to_string(first_sequence) + "}";
}

std::string login_line(int sequence, const std::string& ending = R"(,"outcome":"ok"})") {
  return R"({"seq":)" + std::to_string(sequence) +
         R"(,"user":"ada","client":"[::1]:9","action":"login","objects":[],"statement":"")" + ending;
}

bool eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 2000 && !holds(); ++tries) std::this_thread::sleep_for(5ms);
  return holds();
}

struct Folder : ScratchFolder {
  // Less their times.
  Lines lines(const std::string& segment = first) const {
    Lines all;
    std::istringstream text(read(segment));
    for (std::string line; std::getline(text, line); all.push_back(line)) {
      const std::size_t time_at = line.find(R"(,"time":")");
      if (time_at != std::string::npos)
        line.erase(time_at, R"(,"time":"2000-01-01T00:00:00.000000Z")"sv.size());
    }
    return all;
  }
  fs::path path = *this / "audit";
};

// While it lives, no file grows past `bytes`: the kernel writes what fits, as on a full disk.
class SizeLimit {
 public:
  explicit SizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~SizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  sighandler_t handler_ = std::signal(SIGXFSZ, SIG_IGN);
};

}  // namespace

TEST_CASE_FIXTURE(Folder, "an intent is in the file before its outcome") {
  Log log(path);
  const Intent intent{"app", "ada", "[::1]:9", "psql", "db", "update", "s.a\0s.b\0"sv, "UPDATE a SET x = $1",
                      3};
  CHECK(log.begin(intent) == 1);
  CHECK(lines() == Lines{header(1), R"({"seq":1,"user":"app","end_user":"ada","client":"[::1]:9",)"
                                    R"("application":"psql","database":"db","action":"update",)"
                                    R"("objects":["s.a","s.b"],"statement":"UPDATE a SET x = $1",)"
                                    R"("policy_version":3})"});
  log.finish(1, {Outcome::denied, "42501", "masked", 0, 12us});
  CHECK(lines().back() ==
        R"({"seq":1,"outcome":"denied","sqlstate":"42501","reason":"masked","rows":0,"duration_us":12})");
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
  CHECK(fs::status(*this / first).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE_FIXTURE(Folder, "lines that may wait are written unprompted, and on closing") {
  {
    Log log(path);
    log.begin(login);
    CHECK(eventually([&] { return lines().size() == 2; }));
    log.finish(1, ok);
  }
  CHECK(lines() == Lines{header(1), login_line(1, "}"), R"({"seq":1,"outcome":"ok"})"});
}

TEST_CASE_FIXTURE(Folder, "sequence numbers go on after a restart") {
  {
    Log log(path);
    log.begin(login);
    log.record(login, ok);
    log.finish(1, ok);
    CHECK_THROWS_WITH(Log{path}, Contains("in use by another process"));
  }
  CHECK(Log(path).begin(login) == 3);
}

TEST_CASE_FIXTURE(Folder, "a crash costs only the line that it tore") {
  Log(path).record(login, ok);
  const std::string whole = read(first);
  for (const std::string& torn :
       {whole + R"({"seq":2,"us)", whole + std::string(5000, '\0'), whole.substr(0, whole.size() - 1)}) {
    write(first, torn);
    write(second, R"({"format":"tri)");
    Log(path).record(login, ok);
    CHECK(lines() == Lines{header(1), login_line(1), login_line(2)});
    CHECK_FALSE(fs::exists(*this / second));
  }
}

TEST_CASE_FIXTURE(Folder, "a segment in another format stops the log, and is left as it is") {
  fs::create_directory(path);
  for (const auto& [text, fault] : {std::pair{R"({"version":2})" + std::string("\n"), "has format 2"},
                                    {"notes\n", "does not start with"},
                                    {header(1) + "\r" + login_line(1) + "\r", "was altered"}}) {
    write(first, text);
    std::string message;
    try {
      const Log log(path);
    } catch (const WriteError& error) {
      message = error.what();
    }
    CHECK(message.find(fault) != std::string::npos);
    CHECK(read(first) == text);
  }
}

TEST_CASE("any bytes become one line of valid JSON, of bounded length") {
  const auto line_of = [](const Intent& intent) {
    std::string line;
    append_intent(line, intent);
    return line;
  };
  const std::string odd = line_of({.user = "a\"\\\n\x1B\0\xFF员"sv});
  CHECK(odd.find(R"("user":"a\"\\\n\u001b\u0000�员",)") != std::string::npos);

  const std::string kept(max_statement_bytes - 1, 'x');
  CHECK(line_of({.statement = kept + "员"}).ends_with(kept + R"(�","statement_bytes":8194)"));
  CHECK(line_of({.application = kept}).size() < max_text_bytes + 200);
}

TEST_CASE_FIXTURE(Folder, "a full segment gives way to the next") {
  const std::string statement(max_statement_bytes, 'x');
  std::uint64_t sequence = 0;
  {
    Log log(path);
    while (fs::file_size(*this / first) < segment_bytes) {
      sequence = log.begin({.statement = statement});
    }
    log.finish(1, ok);
  }
  CHECK(lines(second) == Lines{header(sequence + 1), R"({"seq":1,"outcome":"ok"})"});
  CHECK(Log(path).begin(login) == sequence + 1);
}

TEST_CASE_FIXTURE(Folder, "no event begins while the log can't be written, and no outcome is lost") {
  Log log(path);
  log.begin(login);
  int refused = 0;
  {
    const SizeLimit limit(fs::file_size(*this / first) + 10);
    log.finish(1, ok);
    for (const Write when : {Write::now}) {
      try {
        log.begin(login, when);
      } catch (const WriteError&) {
        ++refused;
      }
    }
  }
  CHECK(refused == 2);
  log.record(login, ok);
  CHECK(lines() == Lines{header(1), login_line(1, "}"), R"({"seq":1,"outcome":"ok"})", login_line(2)});
}

TEST_CASE_FIXTURE(Folder, "a deleted log is noticed") {
  Log log(path);
  fs::remove_all(path);
  CHECK(eventually([&] {
    try {
      log.record(login, ok);
      return false;
    } catch (const WriteError&) {
      return true;
    }
  }));
  fs::create_directory(path);
  log.record(login, ok);
  CHECK(lines(second).size() == 2);
}

TEST_CASE_FIXTURE(Folder, "threads share one gapless sequence") {
  {
    Log log(path);
    std::vector<std::jthread> threads;
    for (const Write when : {Write::now}) {
      threads.emplace_back([&log, when] {
        for (int count = 0; count < 500; ++count) log.begin(login, when);
      });
    }
  }
  Lines expected{header(1)};
  for (int sequence = 1; sequence <= 2000; ++sequence) expected.push_back(login_line(sequence, "}"));
  CHECK(lines() == expected);
}

}  // namespace trias::audit
