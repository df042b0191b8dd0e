// Turns a policy file into a Policy, checking all that can be checked without a database.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "policy/model/policy.hpp"
#include "policy/model/reader.hpp"
#include "policy/model/text.hpp"
#include "policy/sql/lexer.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t max_account_name_bytes = 63;
constexpr std::size_t max_key_name_bytes = 255;
constexpr int max_kept_characters = 10'000;
constexpr std::string_view everyone = "everyone";

bool is_digest(std::string_view text) {
  constexpr std::string_view prefix = "sha256:";
  return text.starts_with(prefix) && text.size() == prefix.size() + 64 &&
         text.find_first_not_of("0123456789abcdef", prefix.size()) == std::string_view::npos;
}

class Loader {
 public:
  explicit Loader(std::string_view file) : read_(file) {}

  // Sections are read in the order that they refer to each other, whatever their order in the file.
  Policy load(const YamlNode& root) && {
    const Fields top =
        read_.fields(root, "the policy",
                     {"version", "labels", "users", "tables", "routines", "approved", "trusted_engine"});
    check_version(top["version"], root);
    if (top["labels"] != nullptr) load_labels(*top["labels"]);
    load_users(top["users"]);
    load_tables(top["tables"]);
    load_routines(top["routines"]);
    load_approvals(top["approved"]);
    policy_.trusted_engine = read_.flag(top["trusted_engine"], "trusted_engine");
    read_.finish();
    return std::move(policy_);
  }

 private:
  using FirstLines = std::map<std::string, int>;

  void check_version(const YamlNode* version, const YamlNode& root) {
    if (version == nullptr) {
      read_.report(root.place, "the policy has no version", "start the file with version: 1");
    } else if (read_.is_text(*version, "version") && version->text != "1") {
      read_.report(version->place, fmt::format("unsupported policy version {}", shown(version->text)),
                   "this release of Trias reads version: 1");
    }
  }

  void reporting_label_errors(const YamlNode& node, const auto& action) {
    try {
      action();
    } catch (const LabelError& error) {
      read_.report(node.place, error.cause, error.help);
    }
  }

  void load_labels(const YamlNode& node) {
    const Fields fields = read_.fields(node, "labels", {"levels", "catalogs", "groups"});
    for (const YamlNode* name : read_.texts(fields["levels"], "levels")) {
      reporting_label_errors(*name, [&] { policy_.labels.add_level(name->text); });
    }
    for (const YamlNode* name : read_.texts(fields["catalogs"], "catalogs")) {
      reporting_label_errors(*name, [&] { policy_.labels.add_catalog(name->text); });
    }
    if (fields["groups"] != nullptr) load_groups(*fields["groups"], -1);
  }

  void load_groups(const YamlNode& node, int parent) {
    if (node.kind == Kind::text) add_group(node, parent);
    for (const YamlNode* item : node.items) {
      if (item->kind == Kind::map || read_.is_text(*item, "a group")) load_groups(*item, parent);
    }
    if (node.kind != Kind::map) return;
    for (const YamlEntry& entry : read_.entries(&node, "groups")) {
      load_groups(*entry.value, add_group(*entry.key, parent));
    }
  }

  int add_group(const YamlNode& name, int parent) {
    int added = parent;
    reporting_label_errors(name, [&] { added = policy_.labels.add_group(name.text, parent); });
    return added;
  }

  std::optional<Label> label(const YamlNode* node, std::string_view what) {
    std::optional<Label> parsed;
    if (node != nullptr && read_.is_text(*node, what)) {
      reporting_label_errors(*node, [&] { parsed = policy_.labels.parse(node->text); });
    }
    return parsed;
  }

  void check_grantee_name(const YamlNode& name, std::string_view what) {
    if (name.text.empty() || name.text.size() > max_account_name_bytes || has_control_character(name.text)) {
      read_.report(name.place, fmt::format("{} can't be the name of a {}", shown(name.text), what),
                   fmt::format("a name has 1 to {} bytes and no control characters", max_account_name_bytes));
    } else if (name.text == everyone) {
      read_.report(name.place, fmt::format("a {} can't be named everyone", what),
                   "callers: everyone reserves the word");
    }
    grantees_.insert(name.text);
  }

  void load_users(const YamlNode* node) {
    const std::vector<YamlEntry> entries = read_.entries(node, "users");
    // Every name first, so that a role is checked against users further down too.
    for (const YamlEntry& entry : entries) {
      check_grantee_name(*entry.key, "user");
      policy_.users[entry.key->text].place = entry.key->place;
    }
    for (const YamlEntry& entry : entries) {
      const Fields fields =
          read_.fields(*entry.value, "a user", {"clearance", "write", "relabel", "roles", "login"});
      UserEntry& user = policy_.users[entry.key->text];
      load_clearance(fields, user);
      if (const YamlNode* login = fields["login"]) {
        user.login = static_cast<LoginMethod>(
            read_.choice(*login, "login", {login_names.begin(), login_names.end()}).value_or(0));
      }
      for (const YamlNode* role : read_.texts(fields["roles"], "roles")) add_role(*role, user);
    }
  }

  void load_clearance(const Fields& fields, UserEntry& user) {
    user.clearance = label(fields["clearance"], "clearance");
    user.write = fields["write"] != nullptr ? label(fields["write"], "write") : user.clearance;
    user.relabel = read_.flag(fields["relabel"], "relabel");
    if (fields["clearance"] == nullptr && !fields.faulty) {
      if (user.write) read_.report(fields["write"]->place, "write needs a clearance", "give this user one");
      if (user.relabel)
        read_.report(fields["relabel"]->place, "relabel needs a clearance", "give this user one");
    }
    if (fields["write"] != nullptr && user.clearance && user.write &&
        !policy_.labels.reads(*user.clearance, *user.write)) {
      read_.report(fields["write"]->place, "this user's clearance doesn't read the write label",
                   "new rows get that label, so lower it or raise the clearance");
    }
  }

  void add_role(const YamlNode& role, UserEntry& user) {
    check_grantee_name(role, "role");
    if (policy_.users.contains(role.text)) {
      read_.report(role.place, fmt::format("the role {} has the name of a user", shown(role.text)),
                   "rename the role: except and callers couldn't tell them apart");
    }
    user.roles.insert(role.text);
  }

  std::set<std::string> grantees(const YamlNode* node, std::string_view what) {
    std::set<std::string> names;
    for (const YamlNode* name : read_.texts(node, what)) {
      names.insert(name->text);
      if (grantees_.contains(name->text)) continue;
      std::string help = suggest(name->text, {grantees_.begin(), grantees_.end()});
      if (help.empty()) help = "add it under users, as a user or among a user's roles";
      if (name->text == everyone && what == "callers") help = "write callers: everyone, with no brackets";
      read_.report(name->place, fmt::format("unknown user or role {} in {}", shown(name->text), what), help);
    }
    return names;
  }

  void check_named_once(FirstLines& seen, const std::string& name, std::string_view what, Place place) {
    const auto [first, added] = seen.emplace(name, place.line);
    if (added) return;
    read_.report(place, fmt::format("the {} {} is listed twice", what, name),
                 fmt::format("combine this entry with the one on line {}", first->second));
  }

  ObjectName object_name(const YamlNode& key, std::string_view what, FirstLines& seen) {
    const std::optional<ObjectName> name = read_.object_name(key, what);
    if (name) check_named_once(seen, name->display(), what, key.place);
    return name.value_or(ObjectName{});
  }

  void load_tables(const YamlNode* node) {
    FirstLines seen;
    for (const YamlEntry& entry : read_.entries(node, "tables")) {
      const Fields fields = read_.fields(*entry.value, "a table", {"rows", "columns", "pending"});
      TableRule table{entry.key->place, object_name(*entry.key, "table", seen)};
      table.pending = read_.flag(fields["pending"], "pending");
      if (fields["rows"] != nullptr) table.rows = row_rule(*fields["rows"]);
      load_columns(fields["columns"], table);
      if (!table.rows && table.columns.empty() && !fields.faulty) {
        read_.report(table.place, fmt::format("the entry for {} protects nothing", shown(entry.key->text)),
                     "give it rows or columns, indented below it, or remove it");
      }
      policy_.tables.push_back(std::move(table));
    }
  }

  RowRule row_rule(const YamlNode& node) {
    const Fields fields = read_.fields(node, "rows", {"label_column", "label_from", "unlabelled"});
    const YamlNode* column = fields["label_column"];
    const YamlNode* expression = fields["label_from"];
    RowRule rule{node.place};
    if (column != nullptr && expression != nullptr) {
      read_.report(expression->place, "rows has both label_column and label_from", "keep one of them");
    } else if (column != nullptr) {
      rule = {column->place, read_.column_name(*column).value_or("")};
    } else if (expression != nullptr) {
      rule = {expression->place, "", expression->text};
      if (read_.is_text(*expression, "label_from")) check_expression(*expression);
    } else if (!fields.faulty) {
      read_.report(node.place, "rows needs label_column or label_from",
                   "say where each row's label comes from");
    }
    if (policy_.labels.levels().empty()) {
      read_.report(node.place, "rows needs levels, and the policy defines none",
                   "list them under labels.levels");
    }
    rule.unlabelled = label(fields["unlabelled"], "unlabelled");
    return rule;
  }

  // The rest of the check needs the table, so it waits for a database.
  void check_expression(const YamlNode& node) {
    const Tokens tokens(node.text);
    if (tokens.size() == 0)
      read_.report(node.place, "label_from is blank", "give an SQL expression over the row");
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (tokens.has_kind(i, TokenKind::word) && has_false_space(tokens.source(i))) {
        return read_.report(node.place, "label_from has a no-break or zero-width space",
                            "type a plain space instead");
      }
    }
  }

  void load_columns(const YamlNode* node, TableRule& table) {
    FirstLines seen;
    for (const YamlEntry& entry : read_.entries(node, "columns")) {
      const ColumnRule& column = table.columns.emplace_back(column_rule(entry, table));
      if (column.name.empty()) continue;
      check_named_once(seen, display_name(column.name), "column", column.place);
      if (table.rows && table.rows->label_column == column.name) {
        read_.report(column.place,
                     fmt::format("{} is the label_column, so it can't have a label, a mask or encryption",
                                 display_name(column.name)),
                     "an account sees a row's label only when it reads that row");
      }
    }
  }

  ColumnRule column_rule(const YamlEntry& entry, const TableRule& table) {
    const Fields fields =
        read_.fields(*entry.value, "a column", {"label", "when_hidden", "pending", "mask", "encrypt"});
    ColumnRule column{entry.key->place, read_.column_name(*entry.key).value_or(""),
                      label(fields["label"], "label")};
    column.pending = read_.flag(fields["pending"], "pending");
    if (fields["mask"] != nullptr) column.mask = mask(*fields["mask"]);
    if (const YamlNode* encrypt = fields["encrypt"])
      column.encrypt = encryption(*encrypt, table.name.display() + "." + display_name(column.name));
    const bool is_never_hidden = fields["label"] == nullptr && !column.encrypt && !fields.faulty;
    if (const YamlNode* hidden = fields["when_hidden"]) {
      column.nullify_when_hidden = read_.choice(*hidden, "when_hidden", {"omit", "nullify"}) == 1;
      if (is_never_hidden)
        read_.report(hidden->place, "when_hidden needs a label or encrypt", "only these hide a column");
    }
    if (is_never_hidden && !column.mask) {
      read_.report(column.place, fmt::format("the entry for {} protects nothing", shown(entry.key->text)),
                   "give it a label, a mask or encrypt, indented below it, or remove it");
    }
    return column;
  }

  Encryption encryption(const YamlNode& node, std::string default_key) {
    Encryption read{.place = node.place, .key = std::move(default_key)};
    const YamlNode* mode = &node;
    if (node.kind == Kind::map) {
      const Fields fields = read_.fields(node, "encrypt", {"mode", "key", "cipher"});
      mode = fields["mode"];
      if (fields["cipher"] != nullptr && read_.choice(*fields["cipher"], "cipher", {"aes", "sm4"}) == 1)
        read.cipher = crypto::Cipher::sm4;
      if (const YamlNode* key = fields["key"]; key != nullptr && read_.is_text(*key, "key")) {
        read.key = key->text;
        if (read.key.empty() || read.key.size() > max_key_name_bytes || has_control_character(read.key)) {
          read_.report(key->place, fmt::format("{} can't be the name of a key", shown(read.key)),
                       fmt::format("a name has 1 to {} bytes and no control characters", max_key_name_bytes));
        }
      }
    }
    if (mode != nullptr && read_.choice(*mode, "encrypt", {"randomized", "deterministic"}) == 1)
      read.mode = crypto::Mode::deterministic;
    const Encryption& first = keys_.try_emplace(read.key, read).first->second;
    if (first.mode != read.mode || first.cipher != read.cipher) {
      read_.report(
          read.place,
          fmt::format("the key {} has another mode or cipher on line {}", shown(read.key), first.place.line),
          "columns that share a key share both");
    }
    return read;
  }

  Mask mask(const YamlNode& node) {
    Mask mask{node.place};
    if (node.kind != Kind::map) {
      read_.report(node.place, "mask must be a map", "write mask: {with: redact, except: [...]}");
      return mask;
    }
    const Fields fields = read_.fields(node, "a mask", {"with", "except"});
    if (fields["with"] != nullptr) load_mask_kind(*fields["with"], mask);
    mask.except = grantees(fields["except"], "except");
    return mask;
  }

  // `with` is a name, or a map from one name to its argument.
  void load_mask_kind(const YamlNode& with, Mask& mask) {
    if (with.kind == Kind::map && with.entries.size() != 1) {
      return read_.report(with.place, "with takes exactly one mask", "for example, with: {keep_last: 4}");
    }
    const auto [name, argument] = with.kind == Kind::map ? with.entries.front() : YamlEntry{&with, nullptr};
    if (name->kind == Kind::null)
      return read_.report(name->place, "with has no value", "for NULL, write with: nullify");
    const std::optional<std::size_t> chosen =
        read_.choice(*name, "with", {mask_names.begin(), mask_names.end()});
    if (!chosen) return;
    mask.kind = static_cast<Mask::Kind>(*chosen);
    const bool keeps = mask.kind == Mask::Kind::keep_first || mask.kind == Mask::Kind::keep_last;
    if (!keeps && mask.kind != Mask::Kind::value) {
      if (argument != nullptr)
        read_.report(with.place, name->text + " takes no argument", "write with: " + name->text);
    } else if (argument == nullptr) {
      read_.report(with.place, name->text + " needs an argument",
                   fmt::format("write with: {{{}: 4}}", name->text));
    } else if (read_.is_text(*argument, name->text)) {
      if (keeps) mask.keep = kept_characters(*argument);
      if (!keeps) mask.value = argument->text;
    }
  }

  int kept_characters(const YamlNode& node) {
    int count = -1;
    const char* end = node.text.data() + node.text.size();
    if (std::from_chars(node.text.data(), end, count).ptr != end || count < 0 ||
        count > max_kept_characters) {
      read_.report(node.place, fmt::format("{} isn't a number of characters to keep", shown(node.text)),
                   fmt::format("give a whole number from 0 to {}", max_kept_characters));
    }
    return count;
  }

  void load_routines(const YamlNode* node) {
    FirstLines seen;
    for (const YamlEntry& entry : read_.entries(node, "routines")) {
      const YamlNode* callers = read_.fields(*entry.value, "a routine", {"callers"})["callers"];
      RoutineRule routine{entry.key->place, object_name(*entry.key, "routine", seen)};
      routine.everyone = callers != nullptr && callers->text == everyone;
      if (!routine.everyone) routine.callers = grantees(callers, "callers");
      policy_.routines.push_back(std::move(routine));
    }
  }

  void load_approvals(const YamlNode* node) {
    for (const YamlNode* item : read_.texts(node, "approved")) {
      const std::string digest(trimmed(fold_label_text(item->text)));
      if (!is_digest(digest)) {
        read_.report(item->place, fmt::format("{} isn't a statement's digest", shown(item->text)),
                     "copy it from the refusal: sha256: and 64 hexadecimal digits");
      }
      policy_.approved.insert(digest);
    }
  }

  Reader read_;
  Policy policy_;
  std::set<std::string> grantees_;  // every user and role
  std::map<std::string, Encryption> keys_;
};

}  // namespace

Policy load_policy(std::string_view text, std::string_view file) {
  const YamlTree tree(text, file);
  return Loader(file).load(tree.root());
}

}  // namespace trias::policy
