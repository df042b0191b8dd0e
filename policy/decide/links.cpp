#include "policy/decide/links.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

bool sets_off(Node statement, const Link& link) {
  const auto updates = [&](Node clause) {
    return std::ranges::any_of(clause["targetList"].items(), [&](Node target) {
      return link.on_any_update || std::ranges::contains(link.keys, target["name"].text());
    });
  };
  if (statement.is("DeleteStmt")) return link.on_delete;
  return updates(statement) || updates(statement["onConflictClause"]) ||
         std::ranges::any_of(statement["mergeWhenClauses"].items(), [&](Node clause) {
           return clause["commandType"].text() == "CMD_DELETE" ? link.on_delete
                                                               : clause["matched"].flag() && updates(clause);
         });
}

}  // namespace

void check_links(const Use& target, const Viewer& viewer) {
  for (auto [entry, end] = viewer.catalog.links.equal_range(target.range_var["relname"].text()); entry != end;
       ++entry) {
    const Link& link = entry->second;
    if (viewer.subject.sight_of(*link.rule) == Sight::plain || !sets_off(target.statement, link)) continue;
    throw denied(fmt::format("this write would cascade by {}, and so show values that are hidden from {}",
                             link.column, display_name(viewer.subject.account())),
                 "Use an account that reads that column in full.");
  }
}

}  // namespace trias::policy
