#include "policy/decide/overseers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "policy/rewrite/statistics.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool is_system_schema(std::string_view schema) {
  return is_one_of(schema, {"pg_catalog", "information_schema"});
}

bool reads_only_catalog(Node select) {
  bool fits = std::ranges::all_of(find_uses(select), [](const Use& use) {
    const std::string_view schema = use.range_var["schemaname"].text();
    const std::string_view name = use.range_var["relname"].text();
    return !use.is_target && !is_statistics_view(name) &&
           (schema.empty() ? name.starts_with("pg_") : is_system_schema(schema));
  });
  select.for_each_descendant([&](Node node) {
    if (node["intoClause"]) fits = false;
    for (const char* field : {"funcname", "name", "names", "operName", "useOp", "method"}) {
      const std::vector<std::string> name = node[field].texts();
      if (name.size() > 1 && !is_system_schema(name[name.size() - 2])) fits = false;
    }
  });
  return fits;
}

bool calls_only_harmless(const Mentions& mentions, const Builtins& builtins) {
  return std::ranges::none_of(mentions.names, [&](const std::string& name) {
    // These take a type by its number, and so would run a domain's checks.
    const bool reaches_code =
        is_one_of(name, {"domain_in", "array_in", "record_in", "range_in", "multirange_in"});
    return mentions.may_call(name) &&
           (reaches_code || builtins.has_side_effects(name) || is_revealing_function(name));
  });
}

bool keeps_search_path(Node set) {
  std::string name(set["name"].text());
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name != "search_path";
}

}  // namespace

void check_overseer(Node statement, const Mentions& mentions, const Context& context) {
  const bool allowed = is_one_of(statement.type(), {"VariableShowStmt", "TransactionStmt", "DiscardStmt",
                                                    "DeallocateStmt", "AlterRoleStmt"}) ||
                       (statement.is("VariableSetStmt") && keeps_search_path(statement)) ||
                       (statement.is("SelectStmt") && reads_only_catalog(statement) &&
                        calls_only_harmless(mentions, context.builtins));
  if (allowed) return;
  throw denied(fmt::format("the {} administrator has no access to tables or the schema",
                           role_name(context.subject.role())),
               "This account may read the system catalogs and change its own password. Use the trias command "
               "for the rest.");
}

}  // namespace trias::policy
