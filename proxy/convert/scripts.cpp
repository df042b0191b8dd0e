#include "proxy/convert/scripts.hpp"

#include <fmt/core.h>

#include <array>
#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

namespace trias::proxy::convert {
namespace {

constexpr std::string_view scope_sql =
#include "proxy/convert/scope.sql.inc"
    ;
constexpr std::string_view obstacles_sql =
#include "proxy/convert/obstacles.sql.inc"
    ;
constexpr std::string_view shadows_sql =
#include "proxy/convert/shadows.sql.inc"
    ;
constexpr std::string_view retype_sql =
#include "proxy/convert/retype.sql.inc"
    ;
constexpr std::string_view cut_over_sql =
#include "proxy/convert/cut_over.sql.inc"
    ;
constexpr std::string_view rewrite_sql =
#include "proxy/convert/rewrite.sql.inc"
    ;
constexpr std::string_view discard_sql =
#include "proxy/convert/discard.sql.inc"
    ;

// A function that answers a query on scope.sql for the stored job. PL/pgSQL keeps the plan between calls.
std::string scope_function(std::string_view name, std::string_view columns, std::string_view query) {
  return fmt::format(
      "CREATE FUNCTION trias_private.convert_{}() RETURNS TABLE ({}) LANGUAGE plpgsql STABLE ROWS 5 AS "
      "$scope$\n"
      "#variable_conflict use_column\n"
      "BEGIN RETURN QUERY WITH RECURSIVE request AS (SELECT changes FROM trias_private.convert_job LIMIT "
      "1),\n"
      "{}{}; END $scope$;\n",
      name, columns, scope_sql, query);
}

}  // namespace

std::string changes_json(const std::vector<ColumnChange>& changes) {
  constexpr std::array forms{"plain", "open_to_engine", "deterministic", "randomized"};
  boost::json::array list;
  for (const ColumnChange& change : changes) {
    list.push_back(boost::json::object{{"number", list.size()},
                                       {"top", change.table},
                                       {"name", change.column},
                                       {"type", change.type},
                                       {"declared", change.declared},
                                       {"form", forms.at(static_cast<std::size_t>(change.form))},
                                       {"converts", static_cast<bool>(change.convert)}});
  }
  return boost::json::serialize(list);
}

std::string obstacles_query() {
  return fmt::format("WITH RECURSIVE request(changes) AS (SELECT $1::jsonb),\n{}{}", scope_sql,
                     obstacles_sql);
}

std::string install_script() {
  return fmt::format("{}{}{}{}", shadows_sql, retype_sql, cut_over_sql, rewrite_sql) +
         scope_function("is_online", "is_online boolean", "TABLE method") +
         scope_function("remade", "view oid, depth integer",
                        "SELECT view, max(depth) FROM remade GROUP BY 1") +
         scope_function("targets",
                        "number integer, top oid, name name, type text, declared text, relid oid, "
                        "attnum smallint, atttypid oid, depth integer",
                        "SELECT number, top, name, type, declared, relid, attnum, atttypid, depth "
                        "FROM targets JOIN changes USING (number)") +
         scope_function("dependents", "classid oid, objid oid, view oid, depth integer",
                        "SELECT classid, objid, view, depth FROM dependents") +
         scope_function("indexes", "indexrelid oid", "SELECT indexrelid FROM indexes") +
         scope_function("constants", "oid oid, number integer, relid oid, attnum smallint",
                        "SELECT oid, number, relid, attnum FROM defaults JOIN changes USING (number) "
                        "WHERE constant AND converts") +
         scope_function("obstacles", "number integer, object text, reason text", obstacles_sql);
}

std::string discard_script() { return std::string(discard_sql); }

}  // namespace trias::proxy::convert
