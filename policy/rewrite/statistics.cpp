#include "policy/rewrite/statistics.hpp"

#include <fmt/format.h>

#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool describes_values(std::string_view name) {
  return is_one_of(name, {"pg_stats", "pg_stats_ext", "pg_stats_ext_exprs"});
}

// An index scan moves these counters for hidden rows too, which would answer any guess.
bool counts_rows(std::string_view name) {
  return (name.starts_with("pg_stat_") || name.starts_with("pg_statio_")) &&
         (name.ends_with("_tables") || name.ends_with("_indexes"));
}

}  // namespace

bool is_statistics_view(std::string_view name) {
  return name.starts_with("pg_") && (describes_values(name) || counts_rows(name) ||
                                     is_one_of(name, {"pg_locks", "pg_stat_database", "pg_stat_io"}));
}

std::pair<std::string, std::string> statistics_filter(std::string_view view, const Catalog& catalog) {
  if (view == "pg_stat_database" || view == "pg_stat_io") {
    return {"SELECT shown.* FROM",
            "s, pg_catalog.jsonb_populate_record(s, "
            R"('{"tup_returned": null, "tup_fetched": null, "blks_read": null, "blks_hit": null, )"
            R"("hits": null, "reads": null, "read_bytes": null, "read_time": null, "evictions": null, )"
            R"("reuses": null}') shown OFFSET 0)"};
  }
  std::vector<std::uint32_t> oids;
  std::vector<std::string> names;
  for (const auto& [oid, table] : catalog.by_oid) {
    if (table->is_view()) continue;
    oids.push_back(oid);
    names.push_back(quote_literal(table->schema + "." + table->name));
    for (const Index& index : table->indexes) {
      oids.push_back(index.oid);
      names.push_back(quote_literal(table->schema + "." + index.name));
    }
  }
  const std::string is_other =
      fmt::format("OPERATOR(pg_catalog.<>) ALL ('{{{}}}'::pg_catalog.oid[])", fmt::join(oids, ","));
  std::string filter = "relid " + is_other;
  if (view == "pg_locks") filter = "page IS NULL OR relation " + is_other;
  if (describes_values(view)) {
    // A table that is being converted has a copy there.
    filter = fmt::format(
        "schemaname OPERATOR(pg_catalog.<>) 'trias_private' AND "
        "pg_catalog.concat(schemaname, '.', tablename) OPERATOR(pg_catalog.<>) ALL "
        "(ARRAY[{}]::pg_catalog.text[])",
        fmt::join(names, ","));
  }
  // OFFSET keeps the client's own conditions from running before the filter.
  return {"SELECT * FROM", fmt::format("WHERE {} OFFSET 0", filter)};
}

}  // namespace trias::policy
