#include <fmt/core.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/emittermanip.h>

#include <algorithm>

#include "policy/model/reader.hpp"
#include "policy/model/text.hpp"
#include "policy/refusal.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/audit/alerts.hpp"
#include "proxy/audit/rulebook.hpp"

namespace trias::proxy {
namespace {

using policy::shown;
using policy::YamlNode;

constexpr std::size_t max_rule_name_bytes = 512;

// In the order of audit::Whenever.
const std::vector<std::string> outcomes{"always", "successful", "not successful"};

class Loader {
 public:
  Loader(std::string_view file, const std::string& default_database)
      : read_(file), default_database_(default_database) {}

  RuleFile load(const YamlNode& root) {
    const policy::Fields top = read_.fields(root, "the audit rules", {"version", "rules"});
    const YamlNode* version = top["version"];
    if (version == nullptr || version->text != "1") {
      read_.report(version == nullptr ? root.place : version->place, "the audit rules' version must be 1",
                   "start the file with version: 1");
    }
    RuleFile file;
    for (const policy::YamlEntry& entry : read_.entries(top["rules"], "rules")) {
      file.rules.push_back(rule(*entry.key, *entry.value));
      file.places.push_back(entry.key->place);
    }
    read_.finish();
    return file;
  }

 private:
  audit::Rule rule(const YamlNode& name, const YamlNode& node) {
    const policy::Fields fields = read_.fields(
        node, "a rule",
        {"statements", "except", "table", "users", "whenever", "columns", "condition", "values", "alert"});
    audit::Rule rule{.name = name.text};
    if (name.text.empty() || name.text.size() > max_rule_name_bytes ||
        policy::has_control_character(name.text))
      read_.report(name.place, fmt::format("a rule's name has 1 to {} bytes and no control characters",
                                           max_rule_name_bytes));
    // Were a blank to mean everything, a slip would flood the log; were it to mean nothing, it would go
    // unseen.
    for (const policy::YamlEntry& entry : fields.entries) {
      const YamlNode& value = *entry.value;
      if (value.text.empty() && value.items.empty() && value.entries.empty())
        read_.report(entry.key->place, fmt::format("{} is empty", entry.key->text),
                     "give it a value, or leave it out");
    }
    if (node.kind == YamlNode::Kind::null)
      read_.report(name.place, "this rule is empty", "to record every statement, write statements: all");
    if (const YamlNode* table = text(fields["table"], "table")) {
      if (const auto found = read_.object_name(*table, "table"))
        rule.table = {found->database.empty() ? default_database_ : found->database, found->schema,
                      found->name};
    }
    if (fields["statements"] != nullptr) rule.statements = kinds(fields["statements"], rule);
    rule.except = kinds(fields["except"], rule);
    for (const YamlNode* user : read_.texts(fields["users"], "users")) rule.users.insert(user->text);
    if (const YamlNode* whenever = fields["whenever"])
      rule.whenever = static_cast<audit::Whenever>(read_.choice(*whenever, "whenever", outcomes).value_or(0));
    add_fine_grain(fields, rule);
    if (rule.is_fine_grained() && fields["table"] == nullptr && !fields.faulty)
      read_.report(name.place, "a rule with columns or a condition needs a table", "add table: schema.name");
    rule.keeps_values = read_.flag(fields["values"], "values");
    if (const YamlNode* alert = text(fields["alert"], "alert")) {
      rule.alert = alert->text;
      if (!is_webhook(rule.alert)) read_.report(alert->place, "alert must be an https:// or http:// URL");
    }
    return rule;
  }

  const YamlNode* text(const YamlNode* node, std::string_view what) {
    const bool is_blank = node == nullptr || node->kind == YamlNode::Kind::null;
    return !is_blank && read_.is_text(*node, what) ? node : nullptr;
  }

  audit::Names kinds(const YamlNode* node, const audit::Rule& rule) {
    audit::Names names;
    for (const YamlNode* item : read_.texts(node, "statements")) {
      const std::optional<std::string> kind = audit::kind_named(item->text);
      if (!kind) {
        read_.report(item->place, fmt::format("{} is no kind of statement", shown(item->text)),
                     policy::suggest(item->text, audit::known_kinds()));
      } else if (rule.table && !audit::can_touch_table(*kind)) {
        read_.report(item->place, fmt::format("{} is never about a table", *kind),
                     "give it a rule of its own");
      } else {
        names.insert(*kind);
      }
    }
    return names;
  }

  void add_fine_grain(const policy::Fields& fields, audit::Rule& rule) {
    for (const YamlNode* column : read_.texts(fields["columns"], "columns"))
      rule.columns.insert(read_.column_name(*column).value_or(""));
    if (const YamlNode* condition = text(fields["condition"], "condition")) {
      rule.condition = condition->text;
      try {
        [[maybe_unused]] const policy::Condition checked(rule.condition);
      } catch (const policy::Refusal& refusal) {
        read_.report(condition->place, refusal.what(), refusal.hint);
      }
    }
    const auto covers = [&](const char* action) { return rule.covers_action(action); };
    const auto actions = {"select", "insert", "update", "delete", "merge"};
    if (rule.is_fine_grained() && !rule.statements.empty() && std::ranges::none_of(actions, covers)) {
      const YamlNode* blamed = fields[fields["statements"] != nullptr ? "statements" : "except"];
      read_.report(blamed->place,
                   "a rule with columns or a condition is about statements that read or write rows");
    }
  }

  policy::Reader read_;
  const std::string& default_database_;
};

void write_list(YAML::Emitter& out, const char* key, const audit::Names& names) {
  if (names.empty()) return;
  out << YAML::Key << key << YAML::Flow << YAML::BeginSeq;
  for (const std::string& name : names) out << name;
  out << YAML::EndSeq;
}

}  // namespace

RuleFile read_rules(std::string_view text, std::string_view file, const std::string& default_database) {
  const policy::YamlTree tree(text, file);
  return Loader(file, default_database).load(tree.root());
}

std::string write_rules(const std::vector<audit::Rule>& rules, const std::string& default_database) {
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << 1 << "rules" << (rules.empty() ? YAML::Flow : YAML::Block)
      << YAML::BeginMap;
  for (const audit::Rule& rule : rules) {
    out << rule.name << YAML::BeginMap;
    write_list(out, "statements", rule.statements);
    write_list(out, "except", rule.except);
    if (const auto& table = rule.table) {
      const std::string database = table->database == default_database ? "" : table->database;
      out << "table" << policy::ObjectName{database, table->schema, table->name}.display();
    }
    write_list(out, "users", rule.users);
    if (rule.whenever != audit::Whenever::always)
      out << "whenever" << outcomes[static_cast<std::size_t>(rule.whenever)];
    audit::Names columns;
    for (const std::string& column : rule.columns) columns.insert(policy::display_name(column));
    write_list(out, "columns", columns);
    if (!rule.condition.empty()) out << "condition" << rule.condition;
    if (rule.keeps_values) out << "values" << true;
    if (!rule.alert.empty()) out << "alert" << rule.alert;
    out << YAML::EndMap;
  }
  out << YAML::EndMap << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace trias::proxy
