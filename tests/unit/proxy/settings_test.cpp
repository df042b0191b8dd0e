#include "proxy/control/settings.hpp"

#include <doctest/doctest.h>

#include <stdexcept>

namespace trias::proxy {
namespace {

std::string fault_in(const std::string& text) {
  try {
    Settings::parse(text, "trias.yaml");
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no fault";
}

}  // namespace

TEST_CASE("settings listen on loopback unless told otherwise") {
  const Settings settings = Settings::parse("version: 1", "trias.yaml");
  CHECK(settings.sql.display() == "127.0.0.1:6543");
  CHECK(settings.admin.display() == "127.0.0.1:6580");
  CHECK_FALSE(settings.upstream);
}

TEST_CASE("settings read back as written, without the upstream's password") {
  Settings settings;
  settings.sql = {"::1", 7};
  settings.limits.login_seconds = 3;
  settings.audit = {.segment_bytes = 2 << 20, .keep_days = 90, .keep_bytes = 5 << 20};
  settings.upstream = {
      .host = "/run/a b", .port = 9, .user = "null", .password = "canary", .database = "库: #1"};
  CHECK(!settings.text().contains("canary"));
  const Settings read = Settings::parse(settings.text(), "trias.yaml");
  CHECK(read.sql.display() == "[::1]:7");
  CHECK(read.audit.keep_bytes == 5 << 20);
  CHECK(read.upstream->user == "null");
  CHECK(read.upstream->database == "库: #1");
  CHECK(read.text() == settings.text());
}

TEST_CASE("settings may be saved on Windows") {
  CHECK(Settings::parse("\xEF\xBB\xBFversion: 1\r\nsql:\r\n  port: \"7\"\r\n", "trias.yaml").sql.port == 7);
}

TEST_CASE("a fault in the settings is named with its place") {
  for (const auto& [text, start] : {
           std::pair{"sql: {}", "trias.yaml:1:1: this Trias reads only"},
           {"version: 2", "trias.yaml:1:10: this Trias reads only"},
           {"version: 1\nsql: {prot: 1}", "trias.yaml:2:7: unknown key \"prot\""},
           {"version: 1\nsql: {port: 1, port: 2}", "trias.yaml:2:16: the key \"port\" is repeated"},
           {"version: 1\nsql: {port: 65536}", "trias.yaml:2:13: port must be a whole number"},
           {"version: 1\nlimits:\n  connections: 20,000",
            "trias.yaml:3:16: connections must be a whole number"},
           {"version: 1\nadmin: {listen: '*'}", "trias.yaml:2:17: listen must be an IP address"},
           {"version: 1\naudit: {keep_days: 0}", "trias.yaml:2:20: keep_days must be a whole number"},
           {"version: 1\naudit: {keep_mb: 100}", "trias.yaml:2:18: keep_mb must be at least twice"},
           {"version: 1\nupstream:", "trias.yaml:2:1: upstream lacks the key"},
       }) {
    const std::string_view expected = start;
    CHECK(fault_in(text).substr(0, expected.size()) == expected);
  }
}

}  // namespace trias::proxy
