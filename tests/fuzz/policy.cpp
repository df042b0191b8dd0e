// Labels, and the policy file.
#include "policy/model/policy.hpp"

#include "policy/model/changes.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

using policy::Label;
using policy::LabelError;

void check_label(const policy::LabelScheme& scheme, const Label& label) {
  require(scheme.parse(scheme.text(label)) == label, "a label reads back the same");
  require(scheme.reads(label, label), "a clearance reads its own label");
}

// The first three lines add a name each to the scheme.
void run_labels(Input input) {
  policy::LabelScheme scheme;
  scheme.add_level("public");
  scheme.add_catalog("北京");
  const int board = scheme.add_group("Board", -1);
  succeeds<LabelError>([&] { scheme.add_level(input.line()); });
  succeeds<LabelError>([&] { scheme.add_catalog(input.line()); });
  succeeds<LabelError>([&] { scheme.add_group(input.line(), board); });
  const auto last = [](const auto& names) { return static_cast<int>(names.size()) - 1; };
  check_label(scheme, {last(scheme.levels()), {last(scheme.catalogs())}, {last(scheme.groups())}});
  Label label;
  if (succeeds<LabelError>([&] { label = scheme.parse(input.rest); })) check_label(scheme, label);
}

Seeds label_seeds() {
  return {"secret\nchengdu\nhr\n Secret : chengdu, 北京 : HR,board", "Ｔop\nStraße\nΣοφός\ntop：STRAẞE",
          "a\nb\nc\npublic::c"};
}

void run_policy(Input input) {
  policy::Policy loaded;
  if (!succeeds<policy::PolicyError>([&] { loaded = policy::load_policy(input.rest, "policy.yaml"); }))
    return;
  require(describe_changes(loaded, loaded).empty(), "a policy doesn't differ from itself");
  require(describe_changes({}, loaded).size() == describe_changes(loaded, {}).size(),
          "all that a policy adds can be removed");
  for (const auto& [name, user] : loaded.users) {
    if (user.clearance) check_label(loaded.labels, *user.clearance);
    require(!user.write || loaded.labels.reads(user.clearance.value(), *user.write),
            "a user reads what it writes");
  }
  for (const policy::TableRule& table : loaded.tables) {
    require(!table.name.name.empty() && (table.rows || !table.columns.empty()), "an entry protects a table");
    for (const policy::ColumnRule& column : table.columns)
      require(!column.name.empty() && (column.label || column.mask || column.encrypt),
              "an entry protects a column");
  }
}

Seeds policy_seeds() {
  return {R"(version: 1
labels: {levels: [low, high], catalogs: [a], groups: {board: [hr]}}
users:
  ada: &cleared {clearance: "high:a:board", write: "low::hr", relabel: true, roles: [pay]}
  bob: {<<: *cleared}
tables:
  public."T":
    rows: {label_column: l, unlabelled: high}
)",
          R"(version: 1
users: {app: {login: certificate}}
tables:
  db.s.t:
    pending: true
    columns:
      c: {mask: {with: {keep_last: 4}, except: [app]}, encrypt: {mode: deterministic, key: k, cipher: sm4}}
      d: {encrypt: randomized, when_hidden: nullify}
routines: {s.f: {callers: everyone}}
trusted_engine: true
)",
          "---\r\nversion: 1\r\nlabels:\r\n  levels:\r\n  - x\r\ntables:\r\n  s.t:\r\n    rows:\r\n      "
          "label_from: >\r\n        'x' || c # c\r\napproved: [\"sha256:" +
              std::string(64, 'a') + "\"]\r\n"};
}

const bool has_labels = enrol("labels", {run_labels, label_seeds});
const bool has_policy = enrol("policy", {run_policy, policy_seeds});

}  // namespace
}  // namespace trias::fuzz
