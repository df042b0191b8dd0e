#include "policy/model/changes.hpp"

#include <doctest/doctest.h>

namespace trias::policy {
namespace {

std::string changes(const std::string& before, const std::string& after) {
  std::string out = "\n";
  for (const std::string& sentence : describe_changes(load_policy("version: 1\n" + before, "a"),
                                                      load_policy("version: 1\n" + after, "b"))) {
    out += sentence + '\n';
  }
  return out;
}

const std::string base = R"(
labels: {levels: [low, high], catalogs: [x, y], groups: {top: [a, b]}}
users:
  ada: {clearance: "high:x,y:a", roles: [r]}
  bob: {}
tables:
  public.t:
    rows: {label_column: label}
    columns:
      c: {label: high, mask: {with: {keep_last: 4}, except: [r]}}
routines:
  public.f: {callers: [ada]}
)";

}  // namespace

TEST_CASE("order and spelling are no change") {
  CHECK(changes(base, R"(
routines:
  public."f": {callers: ada}
tables:
  PUBLIC.T:
    columns:
      C: {mask: {except: [r], with: {keep_last: 4}}, label: "HIGH::", when_hidden: omit}
    rows: {label_column: '"label"'}
users:
  bob:
  ada: {roles: [r], clearance: "high:Y,x:a", write: "high:x,y:a"}
labels: {levels: [Low, High], catalogs: [y, X], groups: {Top: [b, a]}}
)") == "\n");
}

TEST_CASE("each change gets a sentence") {
  CHECK(changes(base, R"(
labels: {levels: [high, low], catalogs: [x, z], groups: {top: {a: [b]}}}
users:
  ada: {clearance: "high:x:a", write: high, relabel: true}
tables:
  public.t:
    pending: true
    rows: {label_from: "'low'", unlabelled: high}
    columns:
      c: {label: high, when_hidden: nullify, pending: true, mask: {with: {value: "?"}}}
routines:
  public.f: {callers: everyone}
trusted_engine: true
)") == R"(
Change the levels from low < high to high < low.
Add the catalog "z".
Change the parent of the group "b" from "top" to "a".
Change the clearance of ada from high:x,y:a to high:x:a.
Set the separate write label of ada to high.
Add the right of ada to relabel rows.
Add the pending mark on the table public.t.
Change the row labels of public.t from the column label to the expression "'low'".
Set the label for unlabelled rows of public.t to high.
Add the pending mark on the column public.t.c.
Add when_hidden: nullify on public.t.c.
Change the mask of public.t.c from keep_last 4 to value "?".
Change the callers of public.f from ada to everyone.
Add trust in the engine.
Remove the catalog "y".
Remove the roles of ada (r).
Remove the user bob.
Remove the exemptions from the mask of public.t.c (r).
)");
}

TEST_CASE("approvals are listed by digest") {
  const std::string digest = "sha256:" + std::string(64, 'a');
  CHECK(changes("", "approved: " + digest) == "\nAdd the approval of the statement " + digest + ".\n");
}

}  // namespace trias::policy
