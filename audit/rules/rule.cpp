#include "audit/rules/rule.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim_all.hpp>
#include <map>

namespace trias::audit {
namespace {

const std::map<std::string, Names, std::less<>>& groups() {
  static const std::map<std::string, Names, std::less<>> members{
      {"write", {"insert", "update", "delete", "merge", "truncate"}},
      {"ddl", {"create", "alter", "drop", "comment", "grant", "revoke", "refresh", "reassign", "import"}},
      {"admin",
       {"policy", "account", "keys", "audit", "noaudit", "adopt", "release database", "agreements",
        "doctor"}},
      {"create user", {"create role"}},
      {"alter user", {"alter role"}},
      {"drop user", {"drop role"}},
      {"create role", {"create user"}},
      {"alter role", {"alter user"}},
      {"drop role", {"drop user"}},
      {"begin", {"start"}},
      {"commit", {"end"}},
      {"rollback", {"abort"}},
  };
  return members;
}

bool is_or_starts(std::string_view words, std::string_view action) {
  return action.starts_with(words) && (action.size() == words.size() || action[words.size()] == ' ');
}

}  // namespace

const std::vector<std::string>& known_kinds() {
  static const std::vector<std::string> kinds = [] {
    std::vector<std::string> all{
        "all",     "ddl",      "write",     "admin",        "login",       "select",  "insert",
        "update",  "delete",   "merge",     "copy",         "truncate",    "call",    "do",
        "explain", "prepare",  "execute",   "declare",      "fetch",       "lock",    "begin",
        "commit",  "rollback", "savepoint", "set",          "reset",       "show",    "listen",
        "notify",  "vacuum",   "analyze",   "cluster",      "reindex",     "refresh", "comment",
        "grant",   "revoke",   "create",    "alter",        "drop",        "audit",   "noaudit",
        "policy",  "account",  "keys",      "policy apply", "keys rotate", "adopt",   "release database",
        "doctor"};
    for (const char* verb : {"create ", "alter ", "drop "}) {
      for (const char* object : {"table", "view", "materialized view", "foreign table", "index", "sequence",
                                 "schema", "database", "function", "procedure", "trigger", "rule", "policy",
                                 "type", "domain", "extension", "role", "user"})
        all.push_back(std::string(verb) + object);
    }
    return all;
  }();
  return kinds;
}

std::optional<std::string> kind_named(std::string_view written) {
  std::string kind =
      boost::algorithm::trim_fill_copy(boost::algorithm::to_lower_copy(std::string(written)), " ");
  // Oracle's and TBase's spellings.
  for (const char* plain : {"select", "insert", "update", "delete", "truncate", "lock"}) {
    if (kind == std::string(plain) + " table") kind = plain;
  }
  if (kind == "all statements") kind = "all";
  if (kind == "session" || kind == "connect") kind = "login";
  if (std::ranges::count(known_kinds(), kind) == 0) return std::nullopt;
  return kind;
}

bool kind_includes(std::string_view kind, std::string_view narrower) {
  if (kind == "all" || is_or_starts(kind, narrower)) return true;
  const auto group = groups().find(kind);
  return group != groups().end() && std::ranges::any_of(group->second, [&](const std::string& member) {
           return is_or_starts(member, narrower);
         });
}

bool can_touch_table(std::string_view kind) {
  static const Names others{"admin", "login", "begin",  "commit", "rollback", "savepoint", "set",
                            "reset", "show",  "listen", "notify", "execute",  "fetch"};
  return !others.contains(kind) && !kind_includes("admin", kind);
}

bool Rule::covers_action(std::string_view action) const {
  const auto includes = [&](const std::string& kind) { return kind_includes(kind, action); };
  return std::ranges::any_of(statements, includes) && std::ranges::none_of(except, includes);
}

}  // namespace trias::audit
