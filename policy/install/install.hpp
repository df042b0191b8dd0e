// The SQL by which the control role puts a policy in force in a database.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policy/catalog/catalog.hpp"

namespace trias::policy {

inline constexpr int engine_format = 1;

std::string_view schema_script();
std::string key_script(std::string_view purpose, std::string_view key);

// Lets the label test run before any condition of a client's.
std::string_view test_order_script();

// Label names and clearances. No account is claimed until claims_script says so.
std::string clearances_script(const Policy& policy, std::int64_t version);
std::string claims_script(const std::map<std::string, std::uint32_t>& holders);

// Taken by every change to the schema, and held until its transaction ends.
std::string_view schema_lock_script();
// Changes the fingerprint.
std::string_view schema_change_script();
// Also has older snapshots and prepared statements doubted.
std::string_view conversion_script(bool leaves_old_values);
// A query that any account can run. It returns once no such change is under way.
std::string_view await_schema_query();

// Between the two, the session sees every row.
std::string_view elevate_script();
std::string_view end_elevation_script();

enum class Install : std::uint8_t { new_tables, repair };
struct Installation {
  std::string script;
  std::vector<const Relation*> newly_labelled;  // whose rows' labels have yet to be checked
};
Installation install_tables(const Catalog& catalog, Install scope);

// Takes off a table's policies and triggers, which would stand in the way of a change to its label column.
// Row security stays on, so that meanwhile it shows no rows.
std::string strip_table_script(const Relation& table);

std::string text_array(const std::vector<std::string>& texts);

}  // namespace trias::policy
