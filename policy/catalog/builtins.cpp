#include "policy/catalog/builtins.hpp"

#include <algorithm>
#include <array>

#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool starts_with_any(std::string_view name, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

NameSet name_set(Node list) {
  const std::vector<std::string> names = list.texts();
  return {names.begin(), names.end()};
}

}  // namespace

const char* const Builtins::query = R"(
  SELECT json_build_object(
    'functions', ARRAY(SELECT DISTINCT proname FROM pg_proc WHERE oid < 16384),
    'volatile', ARRAY(SELECT DISTINCT proname FROM pg_proc WHERE oid < 16384 AND provolatile = 'v'),
    'catalog_columns', (SELECT json_object_agg(name, ARRAY(SELECT attname FROM pg_attribute
        WHERE attrelid = name::regclass AND attnum > 0 ORDER BY attnum))
      FROM unnest(ARRAY['pg_attribute', 'pg_class', 'pg_tables']) name),
    'columns_view', rtrim(pg_get_viewdef('information_schema.columns'), ';'),
    'settings', ARRAY(SELECT lower(name) FROM pg_settings WHERE context = 'user')))";

Builtins::Builtins(std::string_view description) {
  const Document document(description);
  functions = name_set(document.root()["functions"]);
  volatile_functions = name_set(document.root()["volatile"]);
  user_settings = name_set(document.root()["settings"]);
  for (const char* name : {"pg_attribute", "pg_class", "pg_tables"})
    catalog_columns.emplace(name, document.root()["catalog_columns"][name].texts());
  columns_view = document.root()["columns_view"].text();
}

bool Builtins::has_side_effects(std::string_view function) const {
  // Stable in name, yet each leaves a trace that other sessions can see.
  if (is_one_of(function, {"txid_current", "pg_current_xact_id"})) return true;
  const bool only_varies = is_one_of(function, {"random",
                                                "random_normal",
                                                "clock_timestamp",
                                                "timeofday",
                                                "gen_random_uuid",
                                                "uuidv4",
                                                "uuidv7",
                                                "currval",
                                                "lastval",
                                                "current_query",
                                                "pg_relation_size",
                                                "pg_table_size",
                                                "pg_indexes_size",
                                                "pg_total_relation_size",
                                                "pg_database_size",
                                                "pg_is_in_recovery",
                                                "pg_sequence_last_value",
                                                "pg_partition_tree",
                                                "pg_partition_ancestors",
                                                "system",
                                                "bernoulli",
                                                "tsvector_update_trigger",
                                                "tsvector_update_trigger_column",
                                                "suppress_redundant_updates_trigger"});
  return !only_varies && volatile_functions.contains(function);
}

bool is_closed_function(std::string_view name) {
  return starts_with_any(name,
                         {"query_to_xml", "table_to_xml", "cursor_to_xml", "schema_to_xml", "database_to_xml",
                          "pg_read_file", "pg_read_binary_file", "pg_ls_", "pg_logical_slot_"}) ||
         is_one_of(name, {"ts_stat", "ts_rewrite", "pg_stat_file", "lo_import", "lo_export", "currtid",
                          "currtid2", "pg_file_write", "pg_file_rename", "pg_file_unlink", "pg_logdir_ls",
                          "trias_pseudonym", "hashnameextended", "pg_create_logical_replication_slot",
                          "pg_create_physical_replication_slot"});
}

bool is_revealing_function(std::string_view name) {
  return starts_with_any(name, {"pg_stat_get_tuples_", "pg_stat_get_xact_", "pg_stat_get_blocks_",
                                "pg_stat_get_db_tuples_", "pg_stat_get_db_blocks_", "dblink", "crosstab",
                                "pgstattuple", "heap_page_", "bt_page_"}) ||
         is_one_of(name, {"pg_stat_get_live_tuples", "pg_stat_get_dead_tuples", "pg_stat_get_numscans",
                          "pg_stat_get_mod_since_analyze", "pg_stat_get_ins_since_vacuum", "pg_lock_status",
                          "pg_stat_get_lastscan", "pg_stat_get_io", "pg_stat_get_backend_io", "connectby",
                          "xpath_table", "get_raw_page", "pgrowlocks"});
}

bool is_safe_extension(std::string_view name) {
  return is_one_of(
      name, {"plpgsql", "btree_gin", "btree_gist", "citext", "cube", "dict_int", "fuzzystrmatch", "hstore",
             "intarray", "isn", "ltree", "pg_trgm", "pgcrypto", "seg", "unaccent", "uuid-ossp", "vector"});
}

bool is_open_to_fast_path(std::uint32_t function) {
  // lo_create; lo_open, lo_close, loread, lowrite, lo_lseek, lo_creat, lo_tell; lo_unlink; lo_truncate; the
  // 64-bit three; lo_from_bytea, lo_get twice, lo_put. Built-in functions keep their OIDs for ever.
  static constexpr std::array<std::uint32_t, 17> open{715,  952,  953,  954,  955,  956,  957,  958, 964,
                                                      1004, 3170, 3171, 3172, 3457, 3458, 3459, 3460};
  return std::ranges::binary_search(open, function);
}

}  // namespace trias::policy
