#include "policy/catalog/stored_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "crypto/primitives.hpp"
#include "policy/catalog/encryption.hpp"
#include "policy/catalog/routine_body.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

constexpr const char* handles_columns = "may be handed the values of protected columns";

struct Routine {
  Node node;
  std::string name;
  RoutineBody body;
  std::string digest;
  const RoutineRule* rule = nullptr;
  std::string concern;
  bool handles = false;
};

class Reviewer {
 public:
  Reviewer(Catalog& catalog, const Binding& binding, Node description)
      : catalog_(catalog), binding_(binding), builtins_(*binding.builtins), description_(description) {}

  void review() {
    for (const Node& node : description_["routines"].items()) read_routine(node);
    check_listed_routines();
    add_calls_through_views();
    find_privileged();
    find_handlers();
    for (const auto& [name, routine] : routines_) add_routine(routine);
    for (const Node& item : description_["code"].items()) add_item(item);
    add_extensions_and_publications();
    for (StoredCode& code : catalog_.code) {
      code.approved = is_approved(code.digest);
      if (!code.approved && !code.relation.empty()) catalog_.tainted.insert(code.relation);
    }
    for (auto& [name, routine] : catalog_.privileged) routine.approved = is_approved(routine.digest);
  }

 private:
  bool is_approved(const std::string& digest) const {
    return binding_.approvals.contains(digest) || binding_.policy->approved.contains(digest);
  }

  bool applies_here(const ObjectName& name) const {
    return name.database.empty() ? binding_.is_default : name.database == binding_.database;
  }

  void read_routine(Node node) {
    const bool aggregate = node["aggregate"].flag();
    Routine routine{
        node, std::string(node["name"].text()),
        RoutineBody(aggregate ? "sql" : node["language"].text(), aggregate ? "" : node["body"].text())};
    for (const std::string& function : node["calls"].texts()) routine.body.mentions.calls.insert(function);
    routine.digest = digest_of(fmt::format("routine\n{}\n{}\n{}\n{}\n{}", node["signature"].text(),
                                           node["language"].text(), node["traits"].text(),
                                           fmt::join(node["settings"].texts(), "\t"), node["body"].text()));
    for (const RoutineRule& rule : binding_.policy->routines) {
      if (rule.name.name == routine.name && rule.name.schema == node["schema"].text() &&
          applies_here(rule.name)) {
        routine.rule = &rule;
      }
    }
    std::string name = routine.name;
    routines_.emplace(std::move(name), std::move(routine));
  }

  void check_listed_routines() {
    std::set<const RoutineRule*> matched;
    std::vector<std::string> known;
    for (const auto& [name, routine] : routines_) {
      matched.insert(routine.rule);
      known.push_back(ObjectName{{}, std::string(routine.node["schema"].text()), name}.display());
    }
    for (const RoutineRule& rule : binding_.policy->routines) {
      if (!applies_here(rule.name) || matched.contains(&rule)) continue;
      catalog_.missing.push_back(
          {rule.place, "there is no routine " + rule.name.display(), suggest(rule.name.display(), known)});
    }
  }

  void add_calls_through_views() {
    for (const Node& item : description_["code"].items()) {
      if (item["kind"].text() != "view") continue;
      const std::vector<std::string> views = item["users"].texts();
      for (auto& [name, routine] : routines_) {
        if (first_common(views, routine.body.mentions.relations) == nullptr) continue;
        for (const std::string& function : item["calls"].texts())
          routine.body.mentions.calls.insert(function);
      }
    }
  }

  bool reaches_protected(const std::string& function) const {
    const auto [first, end] = catalog_.privileged.equal_range(function);
    return std::any_of(first, end,
                       [](const auto& entry) { return entry.second.opaque || !entry.second.reads.empty(); });
  }

  void add_indirect_calls(Node item, StoredCode& code) {
    const std::string_view kind = item["kind"].text();
    for (const std::string& function : item["calls"].texts()) {
      if (!reaches_protected(function) || kind == "materialized view") continue;
      // A domain's code runs under no relation's name, so its callers can't be checked.
      if (item["users"].items().empty()) code.stands_as_found = false;
      for (const std::string& relation : item["users"].texts()) {
        catalog_.indirect.emplace(relation, IndirectCall{function, !is_one_of(kind, {"view", "policy"}),
                                                         !is_one_of(kind, {"trigger", "policy", "rule"})});
      }
    }
  }

  // A routine that calls a privileged one is privileged too, so this repeats until nothing is added.
  void find_privileged() {
    for (bool grew = true; grew;) {
      grew = false;
      for (auto& [name, routine] : routines_) {
        if (!routine.concern.empty()) continue;
        routine.concern = routine.body.concern(catalog_, builtins_);
        if (routine.concern.empty()) continue;
        catalog_.privileged.emplace(
            name, PrivilegedRoutine{std::string(routine.node["signature"].text()), routine.digest,
                                    routine.rule, routine.node["takes_one_argument"].flag()});
        grew = true;
      }
    }
    for (auto& [name, privileged] : catalog_.privileged) {
      NameSet seen;
      add_reach(privileged, name, seen);
    }
  }

  void add_reach(PrivilegedRoutine& privileged, const std::string& name, NameSet& seen) const {
    privileged.opaque = privileged.opaque || is_closed_function(name) || is_revealing_function(name) ||
                        catalog_.citus_functions.contains(name);
    if (!catalog_.privileged.contains(name) || !seen.insert(name).second) return;
    for (auto [entry, end] = routines_.equal_range(name); entry != end; ++entry) {
      const RoutineBody& body = entry->second.body;
      privileged.opaque = privileged.opaque || !body.obscurity.empty();
      for (const std::string& relation : body.mentions.relations) {
        for (auto [found, last] = catalog_.relations.equal_range(relation); found != last; ++found) {
          privileged.reads.insert(found->second.rules.begin(), found->second.rules.end());
        }
      }
      for (const std::string& callee : body.mentions.calls) add_reach(privileged, callee, seen);
      for (const std::string& callee : body.mentions.attributes) add_reach(privileged, callee, seen);
    }
  }

  // Code that sees raw values calls functions and operators by name, under its caller's search path. Whatever
  // has one of those names could be handed the values.
  void find_handlers() {
    trust_mentions(Mentions(catalog_.trusted_mentions));  // of the masks that Citus's workers compute
    for (const Node& item : description_["code"].items()) {
      if (item["handles"].flag()) trust_calls(item);
    }
    for (const auto& [name, privileged] : catalog_.privileged) {
      if (privileged.opaque || !privileged.reads.empty()) trust(name);
    }
    for (const TableRule* rule : catalog_.rules) {
      // Upserts and merges repeat it in the client's own statement.
      if (rule->rows && !rule->rows->label_from.empty())
        trust_mentions(Mentions(Tokens(rule->rows->label_from)));
    }
    for (std::size_t known = 0; known != catalog_.trusted_mentions.names.size();) {
      known = catalog_.trusted_mentions.names.size();
      for (const Node& item : description_["code"].items()) {
        if (is_trusted_operator(item)) trust_calls(item);
      }
    }
  }

  bool is_trusted_operator(Node item) const {
    const NameSet& names = catalog_.trusted_mentions.names;
    const std::string_view symbol = item["symbol"].text();
    const bool implied =
        is_one_of(symbol, {"=", "<>", "<", ">", "<=", ">=", "~", "!~", "~~", "!~~", "~~*", "!~~*"});
    return !symbol.empty() && !names.empty() && (implied || names.contains(symbol));
  }

  void trust_calls(Node item) {
    for (const std::string& function : item["calls"].texts()) trust(function);
  }

  void trust(const std::string& name) {
    catalog_.trusted_mentions.calls.insert(name);
    for (auto [entry, end] = routines_.equal_range(name); entry != end; ++entry) {
      if (!std::exchange(entry->second.handles, true)) trust_mentions(entry->second.body.mentions);
    }
  }

  void trust_mentions(const Mentions& mentions) {
    Mentions& trusted = catalog_.trusted_mentions;
    trusted.names.insert(mentions.names.begin(), mentions.names.end());
    trusted.relations.insert(mentions.relations.begin(), mentions.relations.end());
    for (const std::string& callee : mentions.calls) trust(callee);
    for (const std::string& callee : mentions.attributes) trust(callee);
  }

  void add_routine(const Routine& routine) {
    if (routine.concern.empty() && !routine.handles) return;
    const std::string name = fmt::format("routine {}", routine.node["signature"].text());
    catalog_.code.push_back({name, routine.concern.empty() ? handles_columns : routine.concern,
                             routine.digest, std::string(routine.node["body"].text()),
                             routine.concern.empty(), routine.rule != nullptr});
    if (routine.handles && !catalog_.trusts_engine)
      check_encryption(catalog_, name, routine.node["body"].text());
    for (auto [entry, end] = catalog_.privileged.equal_range(routine.name); entry != end; ++entry) {
      const PrivilegedRoutine& privileged = entry->second;
      const bool reads_labelled = privileged.opaque ? std::ranges::any_of(catalog_.rules, has_rows)
                                                    : std::ranges::any_of(privileged.reads, has_rows);
      if (privileged.digest == routine.digest && routine.node["bypasses_labels"].flag() && reads_labelled) {
        catalog_.problems.push_back(
            {{},
             name + " runs as a role that row labels don't hold",
             "Give it an owner who is no superuser and lacks BYPASSRLS, or make it SECURITY INVOKER."});
      }
    }
  }

  static bool has_rows(const TableRule* rule) { return rule->rows.has_value(); }

  bool shows_protected_column(Node item) const {
    const Relation* table = catalog_.find(static_cast<std::uint32_t>(item["relation"].integer()));
    const auto is_protected = [&](std::string_view name) {
      return table != nullptr && table->column(name) != nullptr && table->column(name)->rule != nullptr;
    };
    return !is_protected(item["column"].text()) && std::ranges::any_of(item["inputs"].texts(), is_protected);
  }

  // What is wrong with the item itself, whatever it calls.
  std::string own_concern(Node item) const {
    const std::string_view kind = item["kind"].text();
    for (const std::string& relation : item["reads"].texts()) {
      if (std::string found = read_concern(relation, catalog_); !found.empty()) return found;
    }
    if (kind == "rule") return "rewrites other accounts' statements";
    if (!item["handles"].flag()) return {};
    if (kind == "materialized view") return "holds a copy of protected data";
    if (kind == "generated column" && shows_protected_column(item))
      return "is computed from a protected column";
    if (kind == "policy" && shows_protected_column(item)) return "chooses rows by a protected column";
    return {};
  }

  void add_item(Node item) {
    const std::string_view kind = item["kind"].text();
    const bool handles = item["handles"].flag();
    StoredCode code{std::string(item["name"].text()), own_concern(item)};
    code.stands_as_found = code.reason.empty() && is_one_of(kind, {"default", "check", "index"});
    code.listed = code.reason.empty() && !item["calls"].items().empty();
    std::string definition(item["identity"].text());
    const Relation* table = catalog_.find(static_cast<std::uint32_t>(item["relation"].integer()));
    bool calls_routine = false;
    for (const std::string& function : item["calls"].texts()) {
      if (code.reason.empty()) code.reason = call_concern(function, catalog_, builtins_);
      if (!routines_.contains(function)) {
        code.listed = false;
        const bool harmless = function == "nextval" || call_concern(function, catalog_, builtins_).empty();
        code.stands_as_found = code.stands_as_found && harmless;
      }
      for (auto [entry, end] = routines_.equal_range(function); entry != end; ++entry) {
        const RoutineRule* rule = entry->second.rule;
        code.listed = code.listed && rule != nullptr && (kind == "trigger" || rule->everyone);
        definition += entry->second.digest;
        if (kind == "trigger" && table != nullptr)
          check_trigger(catalog_, *table, item["transitions"].texts(), code.name,
                        entry->second.node["body"].text());
        calls_routine = true;
      }
    }
    add_indirect_calls(item, code);
    if (code.reason.empty()) {
      if (handles && (kind == "trigger" || (calls_routine && is_one_of(kind, {"cast", "operator"})))) {
        code.reason = handles_columns;
      } else if (calls_routine && is_trusted_operator(item)) {
        code.reason = handles_columns;
        code.stands_as_found = true;
      } else {
        return;
      }
    }
    code.digest = digest_of(definition);
    code.sql = item["sql"].text();
    code.relation = item["relation_name"].text();
    if (kind == "materialized view") catalog_.copies.insert(code.relation);
    catalog_.code.push_back(std::move(code));
  }

  void add_extensions_and_publications() {
    for (const std::string& extension : description_["extensions"].texts()) {
      if (is_safe_extension(extension)) continue;
      const std::string name = "extension " + display_name(extension);
      catalog_.code.push_back({name, "is not among those known to be safe", digest_of(name)});
    }
    for (const Node& published : description_["publications"].items()) {
      const std::string name = "publication " + display_name(published["name"].text());
      const std::string reason = "sends out the protected table " + display_name(published["table"].text());
      catalog_.code.push_back({name, reason, digest_of(name + reason)});
    }
  }

  Catalog& catalog_;
  const Binding& binding_;
  const Builtins& builtins_;
  Node description_;
  std::multimap<std::string, Routine, std::less<>> routines_;
};

}  // namespace

std::string digest_of(std::string_view definition) {
  return "sha256:" + crypto::to_hex(crypto::sha256(definition));
}

void review_stored_code(Catalog& catalog, const Binding& binding, Node description) {
  Reviewer(catalog, binding, description).review();
}

}  // namespace trias::policy
