#include "policy/install/notes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

std::string what_it_reveals(const PrivilegedRoutine& routine) {
  if (routine.opaque) return "any table";
  NameSet tables;
  for (const TableRule* rule : routine.reads) {
    if (!rule->columns.empty()) tables.insert(rule_key(*rule));
  }
  return fmt::format("{}", fmt::join(tables, ", "));
}

}  // namespace

std::vector<std::string> notes_on(const Catalog& catalog) {
  std::vector<std::string> notes;
  for (const auto& [name, routine] : catalog.privileged) {
    const std::string tables = what_it_reveals(routine);
    if (routine.rule == nullptr || tables.empty()) continue;
    const std::string callers =
        routine.rule->everyone ? "everyone" : fmt::format("{}", fmt::join(routine.rule->callers, ", "));
    notes.push_back(
        fmt::format("routine {} can show {} the columns of {} unmasked", routine.signature, callers, tables));
  }
  for (const auto& [name, table] : catalog.relations) {
    for (const Column& column : table.columns) {
      if (column.is_stray && !table.is_view()) {
        notes.push_back(
            fmt::format("{}.{} holds encrypted values but has no rule, so nobody may use the table",
                        table.display(), display_name(column.name)));
      }
      if (column.sorted_by.empty()) continue;
      notes.push_back(fmt::format(
          "{}.{} shares an index with the protected column {}, so accounts that can't read that one in full "
          "search it without an index",
          table.display(), display_name(column.name), display_name((*column.sorted_by.begin())->name)));
    }
    for (const Index& index : table.indexes) {
      const bool orders_sealed = std::ranges::any_of(index.keys, [&table = table](const std::string& key) {
        return table.column(key)->encryption() != nullptr;
      });
      if (orders_sealed && catalog.trusts_engine) {
        notes.push_back(
            fmt::format("index {} of {} is on an encrypted column, so its file shows the order of the values",
                        display_name(index.name), table.display()));
      }
      if (!table.labelled || index.leakproof) continue;
      notes.push_back(
          fmt::format("index {} can't speed up searches of {}: under row labels only leakproof operators on "
                      "plain columns can",
                      display_name(index.name), table.display()));
    }
  }
  return notes;
}

}  // namespace trias::policy
