#include "policy/model/subject.hpp"

#include <doctest/doctest.h>

namespace trias::policy {
namespace {

const Policy& policy() {
  static const Policy loaded = load_policy(R"(
version: 1
labels: {levels: [low, high]}
users:
  boss: {clearance: high}
  ada: {clearance: high, roles: [payroll]}
  bob: {clearance: high}
  eve: {clearance: low, roles: [payroll]}
  app: {}
tables:
  public.t:
    columns:
      salary: {label: high, mask: {with: redact, except: [boss, payroll]}}
      note: {label: low, when_hidden: nullify}
      phone: {mask: {with: redact, except: [app]}}
)",
                                           "test");
  return loaded;
}

Subject user(const char* account, const char* end_user = "") {
  return {policy(), account, AdminRole::none, true, end_user};
}

std::vector<Sight> sights(const Subject& subject) {
  std::vector<Sight> all;
  for (const ColumnRule& column : policy().tables[0].columns) all.push_back(subject.sight_of(column));
  return all;
}

using enum Sight;

}  // namespace

TEST_CASE("a label hides a column before its mask is considered") {
  CHECK(sights(user("boss")) == std::vector{plain, plain, masked});
  CHECK(sights(user("ada")) == std::vector{plain, plain, masked});
  CHECK(sights(user("bob")) == std::vector{masked, plain, masked});
  CHECK(sights(user("eve")) == std::vector{omitted, plain, masked});
  CHECK(sights(user("app")) == std::vector{omitted, nullified, plain});
  CHECK(user("app").has_entry());
  CHECK_FALSE(user("app").has_clearance());
}

TEST_CASE("an entry counts only for a claimed account that is no administrator") {
  for (const Subject& subject :
       {Subject(policy(), "boss", AdminRole::none, false), Subject(policy(), "boss", AdminRole::data, true),
        user("Boss"), user("payroll"), user("stranger", "boss"),
        Subject(policy(), "ada", AdminRole::none, false, "boss")}) {
    CAPTURE(subject.account());
    CHECK_FALSE(subject.has_entry());
    CHECK_FALSE(subject.has_clearance());
    CHECK(sights(subject) == std::vector{omitted, nullified, masked});
  }
}

TEST_CASE("an end user narrows access to what both may do") {
  CHECK(sights(user("boss", "ada")) == std::vector{plain, plain, masked});
  CHECK(sights(user("boss", "bob")) == std::vector{masked, plain, masked});
  CHECK(sights(user("bob", "boss")) == std::vector{masked, plain, masked});
  CHECK(sights(user("app", "boss")) == std::vector{omitted, nullified, masked});
  CHECK(sights(user("boss", "stranger")) == sights(user("boss")));
  CHECK_FALSE(user("boss", "app").has_clearance());
}

}  // namespace trias::policy
