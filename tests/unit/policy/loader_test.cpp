#include <doctest/doctest.h>
#include <fmt/format.h>

#include <ctime>
#include <fstream>
#include <sstream>

#include "policy/model/policy.hpp"

namespace trias::policy {
namespace {

Policy example(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(TRIAS_SOURCE_DIR "/configs/examples/" + name).rdbuf();
  return load_policy(text.str(), name);
}

std::string problems(const std::string& text) {
  try {
    load_policy(text, "p.yaml");
  } catch (const PolicyError& error) {
    return error.what();
  }
  return "none";
}

const std::string head = "version: 1\nlabels: {levels: [low, high], catalogs: [x, y]}\n";

std::string with_column(const std::string& rule) {
  return head + "tables: {public.t: {columns: {c: " + rule + "}}}";
}

void check_problems(std::initializer_list<std::pair<std::string, const char*>> cases) {
  for (const auto& one : cases) {
    const std::string found = problems(one.first);
    CHECK_MESSAGE(found.contains(one.second), one.first.substr(0, 300), "\ngave: ", found);
  }
}

}  // namespace

TEST_CASE("the example policies load") {
  const Policy staff = example("staff.yaml");
  const UserEntry& chairman = staff.users.at("chairman");
  CHECK(staff.labels.text(chairman.clearance.value()) == "top_secret:beijing,chengdu:board");
  CHECK(chairman.write == chairman.clearance);
  CHECK(chairman.relabel);
  CHECK(staff.labels.groups().at(2).parent == 0);
  CHECK(staff.tables.at(0).rows.value().label_column == "label");
  CHECK(staff.tables.at(0).columns.at(1).mask.value().except == std::set<std::string>{"chairman"});

  const Policy pagila = example("pagila.yaml");
  CHECK(pagila.tables.at(0).rows.value().label_from == "'internal:store' || store_id");
  const Mask phone = pagila.tables.at(1).columns.at(0).mask.value();
  CHECK(phone.kind == Mask::Kind::keep_last);
  CHECK(phone.keep == 4);
  CHECK(pagila.routines.at(0).everyone);
  CHECK_FALSE(pagila.routines.at(1).everyone);
}

TEST_CASE("all problems are reported in order, with their places") {
  CHECK(problems(R"(version: 1
tables:
  staff:
    columns:
      工资: {lable: high}
      phone: {mask: {with: emial, except: [adda]}}
users:
  ada: {clearance: hihg}
  ada: {}
labels: {levels: [low, high]}
)") == R"(p.yaml:3:3: the table "staff" needs its schema
    did you mean public.staff?
p.yaml:5:12: unknown key "lable" in a column
    did you mean label?
p.yaml:6:28: with can't be "emial"
    did you mean email?
p.yaml:6:44: unknown user or role "adda" in except
    did you mean ada?
p.yaml:8:20: unknown level "hihg"
    did you mean high?
p.yaml:9:3: the key "ada" is repeated in users
    combine it with the one on line 8)");
}

TEST_CASE("tables and columns are named as in SQL, and users as written") {
  const Policy policy = load_policy(head + R"(users: {Ada: , ada: , 张三: }
tables:
  Shop."My.Schema".Staff:
    columns: {Phone: {label: low}, '"Phone"': {label: low}, 工资: {label: low}}
)",
                                    "p.yaml");
  CHECK(policy.users.size() == 3);
  const TableRule& table = policy.tables.at(0);
  CHECK(table.name.display() == R"(shop."My.Schema".staff)");
  CHECK(table.columns.at(0).name == "phone");
  CHECK(table.columns.at(1).name == "Phone");
  CHECK(table.columns.at(2).name == "工资");
}

TEST_CASE("values stay as written, whatever YAML would make of them") {
  const Policy policy = load_policy(
      "\xEF\xBB\xBF---\r\nversion: 1\r\nlabels:\r\n  levels: [no, 1, 010, 'null']\r\n"
      "tables:\r\n  a.b:\r\n    columns:\r\n      c: {label: no, mask: {with: {value: 1.50}}}\r\n...\r\n",
      "p.yaml");
  CHECK(policy.labels.parse("010").level == 2);
  CHECK(policy.labels.parse("null").level == 3);
  CHECK(policy.tables.at(0).columns.at(0).label == Label{});
  CHECK(policy.tables.at(0).columns.at(0).mask.value().value == "1.50");
}

TEST_CASE("anchors and merge keys are followed") {
  const Policy policy = load_policy(head + R"(users:
  a: &a {clearance: high, relabel: true}
  b: &b {clearance: low, roles: [r]}
  c: *a
  d: {relabel: false, <<: [*a, *b]}
)",
                                    "p.yaml");
  CHECK(policy.users.at("c").relabel);
  const UserEntry& merged = policy.users.at("d");
  CHECK(merged.clearance == Label{1});
  CHECK_FALSE(merged.relabel);
  CHECK(merged.roles.contains("r"));
}

TEST_CASE("groups nest to any depth, as maps or lists") {
  const Policy policy =
      load_policy("version: 1\nlabels: {groups: [a, {b: {c: [d, {e: f}], g: }}]}", "p.yaml");
  std::vector<int> parents;
  for (const auto& group : policy.labels.groups()) parents.push_back(group.parent);
  CHECK(parents == std::vector{-1, -1, 1, 2, 2, 4, 1});
}

TEST_CASE("a rule that can't mean what it says is refused") {
  const std::string table = head + "tables:\n  public.t: ";
  check_problems({
      {"", "has no version"},
      {"version: 2", "unsupported policy version"},
      {head + "users: {a: {write: low}}", "write needs a clearance"},
      {head + "users: {a: {relabel: true}}", "relabel needs a clearance"},
      {head + "users: {a: {clearance: low, write: high}}", "doesn't read the write label"},
      {head + "users: {a: {roles: [b]}, b: {}}", "has the name of a user"},
      {head + "users: {everyone: {}}", "can't be named everyone"},
      {head + "users: {\"a\\e\": {}}", "\"a\\x1b\" can't be the name of a user"},
      {head + "trusted_engine: maybe", "must be true or false"},
      {head + "approved: [sha256:12]", "isn't a statement's digest"},
      {head + "routines: {public.f: {callers: [everyone]}}", "no brackets"},
      {head + "routines: {public.f(int): }", "isn't the name of a routine"},
      {head + "tables: {public.t--x: {rows: {label_column: l}}}", "isn't the name of a table"},
      {table + "{pending: true}", "protects nothing"},
      {table + "{rows: }", "needs label_column or label_from"},
      {table + "{rows: {label_column: a, label_from: b}}", "has both"},
      {table + "{rows: {label_column: L}, columns: {l: {label: low}}}", "is the label_column"},
      {table + "{rows: {label_column: l}}\n  Public.\"t\": {rows: {label_column: l}}",
       "public.t is listed twice"},
      {table + "{columns: {c: {label: low}, C: {label: high}}}", "c is listed twice"},
      {table + "{columns: {home phone: {label: low}}}", "isn't the name of one column"},
      {"version: 1\ntables: {a.b: {rows: {label_column: l}}}", "needs levels"},
      {with_column("{}"), "protects nothing"},
      {with_column("{label: }"), "label has no value"},
      {with_column("{encrypt: randomised}"), "did you mean randomized?"},
      {with_column("{label: low, encrypt: }"), "encrypt has no value"},
      {with_column("{encrypt: false}"), "randomized"},
      {with_column("{encrypt: {cipher: des}}"), "aes"},
      {with_column("{encrypt: {key: ''}}"), "can't be the name of a key"},
      {table + "{columns: {a: {encrypt: {key: k}}, b: {encrypt: {key: k, cipher: sm4}}}}",
       "another mode or cipher"},
      {with_column("{when_hidden: omit, mask: {}}"), "when_hidden needs a label"},
      {with_column("{mask: redact}"), "mask must be a map"},
      {with_column("{mask: {with: null}}"), "write with: nullify"},
      {with_column("{mask: {with: keep_last}}"), "needs an argument"},
      {with_column("{mask: {with: {year: 1}}}"), "takes no argument"},
      {with_column("{mask: {with: {keep_last: 1, keep_first: 1}}}"), "exactly one mask"},
      {with_column("{mask: {with: {keep_last: -1}}}"), "whole number"},
      {with_column("{mask: {with: {keep_last: 99999999999}}}"), "whole number"},
  });
}

TEST_CASE("YAML's pitfalls get a message that names the cause") {
  check_problems({
      {"version: 1\n# caf\xE9", "p.yaml:2:6: the file isn't valid UTF-8"},
      {std::string("v\0e\0", 4), "not UTF-16"},
      {"version: 1 # a\rusers: {}", "lone CR"},
      {"version: 1\nusers:\n\tada: {}", "p.yaml:3:1: this line is indented with a tab"},
      {"version:\u00A01\nusers: {}", "no-break"},
      {head + "users: {ada\u200B: {}}", "zero-width"},
      {head + "tables: {a.b: {rows: {label_from: 'a\u00A0|| b'}}}", "no-break"},
      {"version: 1\n---\nusers: {}", "second YAML document"},
      {"version: 1\nlabels: {levels: [null]}", "write \"null\""},
      {head + "users: {a: {clearance: low:x,y}}", "a label with commas needs quotes"},
      {head + "users:\n  a:\n    clearance: low: x", "with a colon in quotes"},
      {head + "users:\n  - a: {}", "users must be a map, not a list"},
      {with_column("{label: {low: x}}"), "YAML reads it as a map"},
      {with_column("{label: !low }"), "as a tag"},
      {with_column(R"({label: "\0"})"), "gives a NUL"},
      {head + "tables:\n  \"A\".\"B\": {}", "in single quotes"},
      {head + "tables:\n  a.b:\n    rows:\n      label_from: \"'low'\n  a.c: {rows: {label_column: l}}\n",
       "never closed"},
      {head + "users: &u {a: *u}", "inside the value that it names"},
      {head + "users: {a: {<<: low}}", "<< takes a map"},
  });
}

TEST_CASE("size, depth, aliases and problems are limited") {
  std::string doubling = "a0: &a0 [x, x]\n";
  std::string deepening = "a0: &a0 x\n";
  std::string misspelt = head + "users:\n";
  for (int i = 1; i < 300; ++i) {
    doubling += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
    deepening += fmt::format("a{0}: &a{0} [*a{1}]\n", i, i - 1);
    misspelt += fmt::format("  u{}: {{clearance: lwo}}\n", i);
  }
  check_problems({
      {head + std::string(std::size_t{16} << 20U, '#'), "larger than 16 MiB"},
      {"a: " + std::string(1000, '[') + std::string(1000, ']'), "nests more than 200 deep"},
      {std::string(3'000'000, '['), "brackets and commas"},
      {deepening, "nests more than 200 deep"},
      {doubling, "aliases expanded"},
      {misspelt, "stopped after 100 problems"},
  });
}

TEST_CASE("a large policy loads quickly") {
  std::string catalogs;
  std::string groups;
  std::string users;
  std::string tables;
  for (int i = 0; i < 5'000; ++i) {
    catalogs += fmt::format("    - c{}\n", i);
    groups += fmt::format("      - g{}\n", i);
  }
  for (int i = 0; i < 10'000; ++i) {
    users += fmt::format("  u{0}: {{clearance: \"high:c{1}:g{1}\", roles: [r{2}]}}\n", i, i / 2, i / 10);
  }
  for (int i = 0; i < 1'000; ++i) {
    tables += fmt::format(
        "  public.t{0}:\n    rows: {{label_column: l}}\n    columns:\n"
        "      c: {{label: \"low::g{0}\", mask: {{with: redact, except: [r{0}]}}}}\n",
        i);
  }
  const std::string text = "version: 1\nlabels:\n  levels: [low, high]\n  catalogs:\n" + catalogs +
                           "  groups:\n    top:\n" + groups + "users:\n" + users + "tables:\n" + tables;
#ifdef __SANITIZE_THREAD__
  constexpr int seconds = 20;
#else
  constexpr int seconds = 1;
#endif
  const std::clock_t start = std::clock();
  const Policy policy = load_policy(text, "p.yaml");
  CHECK(std::clock() - start < seconds * CLOCKS_PER_SEC);
  CHECK(policy.users.size() == 10'000);
  CHECK(policy.tables.size() == 1'000);
}

}  // namespace trias::policy
