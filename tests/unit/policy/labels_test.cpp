#include "policy/model/labels.hpp"

#include <doctest/doctest.h>

#include "policy/model/policy.hpp"

namespace trias::policy {
namespace {

LabelScheme company() {
  LabelScheme scheme;
  for (const char* level : {"public", "Confidential", "绝密"}) scheme.add_level(level);
  for (const char* catalog : {"beijing", "Köln"}) scheme.add_catalog(catalog);
  const int board = scheme.add_group("board", -1);
  scheme.add_group("payroll", scheme.add_group("hr", board));
  scheme.add_group("engineering", board);
  return scheme;
}

}  // namespace

TEST_CASE("case, order, spaces and Unicode form don't change a label") {
  const LabelScheme scheme = company();
  CHECK(scheme.parse(" CONFIDENTIAL :KO\u0308LN, beijing,köln:\thr\r\n") == Label{1, {0, 1}, {1}});
  CHECK(scheme.parse("绝密：ｂｅｉｊｉｎｇ，köln：\u3000HR") == Label{2, {0, 1}, {1}});
  CHECK(scheme.parse("public: : ") == Label{});
  CHECK(scheme.text(scheme.parse("confidential:köln,beijing:")) == "Confidential:beijing,Köln");
  CHECK(scheme.text(scheme.parse("public::hr")) == "public::hr");
  CHECK(scheme.text(Label{}) == "public");
}

TEST_CASE("a malformed label names its fault") {
  const LabelScheme scheme = company();
  CHECK_THROWS_WITH(scheme.parse("public:bejing"), "unknown catalog \"bejing\"; did you mean beijing?");
  CHECK_THROWS_WITH(scheme.parse(""), doctest::Contains("blank level"));
  CHECK_THROWS_WITH(scheme.parse("public:beijing,"), doctest::Contains("blank catalog"));
  CHECK_THROWS_WITH(scheme.parse("public::,hr"), doctest::Contains("blank group"));
  CHECK_THROWS_WITH(scheme.parse("public:::"), doctest::Contains("more than three parts"));
  CHECK_THROWS_WITH(scheme.parse("public:hr"), doctest::Contains("level:catalogs:groups"));
  CHECK_THROWS_WITH(scheme.parse("\x1b[2J"), doctest::Contains("\"\\x1b[2j\""));
}

TEST_CASE("names that a label couldn't tell apart are refused") {
  LabelScheme scheme = company();
  for (const char* name : {"", " ", "PUBLIC", "ｐｕｂｌｉｃ", "a:b", "a，b", "a\nb"}) {
    CAPTURE(name);
    CHECK_THROWS_AS(scheme.add_level(name), LabelError);
  }
  CHECK(scheme.levels().size() == 3);
}

TEST_CASE("a clearance needs the level, every catalog and one group") {
  const LabelScheme scheme = company();
  const auto reads = [&](const char* clearance, const char* label) {
    return scheme.reads(scheme.parse(clearance), scheme.parse(label));
  };
  CHECK(reads("confidential", "public"));
  CHECK_FALSE(reads("confidential", "绝密"));
  CHECK(reads("public:beijing,köln", "public:köln"));
  CHECK_FALSE(reads("绝密:beijing", "public:beijing,köln"));
  CHECK(reads("public::hr", "public"));
  CHECK(reads("public::hr", "public::engineering,hr"));
  CHECK(reads("public::board", "public::payroll"));
  CHECK_FALSE(reads("public::payroll", "public::hr"));
  CHECK_FALSE(reads("绝密", "public::hr"));
  CHECK(scheme.groups_reached(scheme.parse("public::hr")) == std::vector{1, 2});
  CHECK(scheme.groups_reached(scheme.parse("public::board,payroll")) == std::vector{0, 1, 2, 3});
  CHECK(scheme.groups_reached(Label{}).empty());
}

TEST_CASE("the case map holds every character that folds into a name") {
  LabelScheme scheme;
  scheme.add_level("aΣ密");
  const LabelScheme::CaseMap map = scheme.case_map();
  CHECK(map.from == "AΣς");
  CHECK(map.to == "aσσ");
}

TEST_CASE("only a near name is suggested") {
  CHECK(suggest("lable", {"mask", "label"}) == "did you mean label?");
  CHECK(suggest("HR", {"it", "hr"}) == "did you mean hr?");
  CHECK(suggest("人事布", {"工程部", "人事部"}) == "did you mean 人事部?");
  CHECK(suggest("colour", {"mask", "label"}).empty());
}

}  // namespace trias::policy
