#include "proxy/session/new_columns.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/install/install.hpp"
#include "policy/install/slots.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/govern/slots.hpp"

namespace trias::proxy {
namespace {

using policy::Format;
using wire::Task;

constexpr policy::ValueType bytes{policy::type_oid::bytea};

// The column's constant default, as a literal of the type that it is given.
Task<std::string> converted_default(const Seat& seat, const policy::Column& column,
                                    const ColumnChange& change, bool to_opaque, ExecutionPointer execution) {
  if (column.default_sql.empty()) co_return "NULL";
  const std::string query = fmt::format("SELECT '=' || CAST({} AS {})::text", column.default_sql,
                                        column.is_opaque() ? "bytea" : column.type);
  const std::string text = co_await seat.run_as_control({}, query, execution);
  if (text.empty()) co_return "NULL";
  const policy::ValueType from = column.is_opaque() ? bytes : column.value_type;
  const policy::ValueType to = to_opaque ? bytes : column.value_type;
  std::string old_value;
  std::string new_value;
  std::string literal;
  append_value(old_value, plaintext_to_store(text.substr(1), Format::text, 0, from, {}), from, Format::binary,
               {});
  change.convert(old_value, new_value);
  append_value(literal, plaintext_to_store(new_value, Format::binary, 0, to, {}), to, Format::text, {});
  co_return fmt::format("CAST({} AS {})", policy::quote_literal(literal),
                        to_opaque ? "pg_catalog.bytea" : column.type);
}

// The engine can't convert the values, so there may be none but the default.
std::string opaque_retyping(const Misfit& misfit, const std::string& type, const std::string& new_default) {
  const policy::Column& column = *misfit.column;
  const policy::Refusal filled = policy::denied(
      fmt::format("column {} would come into the policy with values that aren't stored as it says",
                  column_display(*misfit.table, column)),
      "Create the column empty, and then fill it.");
  return fmt::format(
      "ALTER {0} DROP DEFAULT, ALTER {0} TYPE {1} USING CASE WHEN {0} IS NULL THEN NULL "
      "WHEN CAST({0} AS pg_catalog.text) OPERATOR(pg_catalog.=) CAST(CAST({2} AS {3}) AS pg_catalog.text) "
      "THEN {4} "
      "WHEN {5} THEN CAST(NULL AS {6}) END, ALTER {0} SET DEFAULT {4}",
      policy::quote_name(column.name), type, column.default_sql.empty() ? "NULL" : column.default_sql,
      column.is_opaque() ? "pg_catalog.bytea" : column.type, new_default, refuse_sql(filled),
      misfit.encryption() != nullptr ? "pg_catalog.bytea" : column.type);
}

Task<> fit(const Seat& seat, const policy::Catalog& catalog, Misfit misfit, ExecutionPointer execution) {
  const policy::Column& column = *misfit.column;
  // Whoever runs the engine could make any stored value the default.
  if (column.is_stray && column.is_opaque() && !column.default_sql.empty()) {
    throw policy::denied(fmt::format("the encrypted default of {} can't be copied to a plain column",
                                     column_display(*misfit.table, column)),
                         "Add EXCLUDING DEFAULTS, and then set the defaults.");
  }
  ColumnChange change{};
  int slot = 0;
  co_await seat.jurisdiction.workers.run([&] {
    ControlConnection connection(seat.jurisdiction.engine, seat.database.name());
    change = Slots(connection, seat.jurisdiction.keys).change_for(catalog, misfit, &slot);
  });
  std::string preparation = slot == 0 ? "" : policy::lend_slot_script(slot);
  if (change.form == ColumnChange::Form::open_to_engine) preparation += policy::admission_script;
  const std::string sizes = fmt::format(
      "SELECT sum(pg_relation_size(relid)) > 0 FROM (SELECT {0}::regclass UNION SELECT relid FROM "
      "pg_partition_tree({0})) t(relid)",
      misfit.table->oid);
  const std::string has_rows = co_await seat.run_as_control(preparation, sizes, execution);

  if (slot != 0) change.type.replace(0, policy::slot_type(slot).size(), policy::lent_type);
  std::string command = fmt::format("ALTER {0} TYPE {1} USING CAST({0} AS {2})",
                                    policy::quote_name(column.name), change.type, column.type);
  if (change.convert) {
    const std::string new_default =
        co_await converted_default(seat, column, change, catalog.withholds(column.rule), execution);
    command = opaque_retyping(misfit, change.type, new_default);
  }
  co_await seat.relay.ask(fmt::format("ALTER TABLE {} {}", misfit.table->sql_name(), command), execution);
  std::string ending = slot == 0 ? "" : policy::take_back_slot_script(slot);
  co_await seat.run_as_control(ending.append(policy::conversion_script(has_rows.starts_with('t'))), {},
                               execution);
}

// The extension seals the columns of a table that is made a partition or a child.
bool has_adopted_table(const policy::Catalog& before, const policy::Catalog& after) {
  return std::ranges::any_of(after.by_oid, [&](const auto& entry) {
    const policy::Relation* was = before.find(entry.first);
    return entry.second->has_slot(true) && !entry.second->parents.empty() &&
           (was == nullptr || was->parents != entry.second->parents);
  });
}

}  // namespace

Task<bool> fit_new_columns(const Seat& seat, const policy::Plan& plan, const policy::Catalog& before,
                           const policy::Catalog& after, ExecutionPointer execution) {
  const std::vector<Misfit> misfits = find_misfits(after, seat.jurisdiction.keys, true);
  // Those are the converter's, or must stay sealed.
  const std::vector<Misfit> known = find_misfits(before, seat.jurisdiction.keys, true);
  bool any = plan.action == "alter table" && has_adopted_table(before, after);
  if (any) co_await seat.run_as_control(std::string(policy::conversion_script(true)), {}, execution);
  for (const Misfit& misfit : misfits) {
    if (std::ranges::count(known, misfit) > 0) continue;
    co_await fit(seat, after, misfit, execution);
    any = true;
  }
  co_return any;
}

}  // namespace trias::proxy
