// The conversion for an engine on which shadows can't be used. Clients wait for all of it.
#include <fmt/format.h>

#include <map>

#include "policy/sql/quote.hpp"
#include "proxy/convert/courtesy.hpp"
#include "proxy/convert/work.hpp"

namespace trias::proxy {
namespace {

constexpr std::uint32_t text_oid = 25;
// Tells a row from all others in its table and the table's children, until the rewrite.
constexpr std::string_view row_key = "tableoid::text || ctid::text";

// Has the proxy convert the column, and returns the expression that gives a row its new value.
std::string prepare_values(ControlConnection& connection, const std::string& table,
                           const ColumnChange& change, std::size_t number) {
  const std::string column = policy::quote_name(change.column);
  if (!change.convert) return fmt::format("CAST({} AS {})", column, change.declared);
  const std::string values = fmt::format("trias_private.convert_values_{}", number);
  connection.query("SELECT trias_private.convert_make_values($1, $2)", {std::to_string(number), change.type});
  const auto type = connection.query(
      "SELECT atttypid, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::regclass AND "
      "attnum = 2",
      {values})[0];
  convert::pass_through_proxy(
      connection, fmt::format("SELECT {0}, {1} FROM {2} WHERE {1} IS NOT NULL", row_key, column, table),
      {{text_oid, nullptr}, {static_cast<std::uint32_t>(std::stoul(type[0])), &change}},
      fmt::format("INSERT INTO {} SELECT unnest($1::text[]), unnest($2::{}[])", values, type[1]));
  return fmt::format("CASE WHEN {} IS NOT NULL THEN trias_private.convert_value_{}({}) END", column, number,
                     row_key);
}

}  // namespace

void Conversion::Work::rewrite_tables() {
  const auto detour = connection_.run("SELECT * FROM trias_private.convert_detour()")[0];
  connection_.run(detour[0]);
  std::map<std::uint32_t, std::vector<std::size_t>> by_table;
  for (std::size_t number = 0; number < changes_.size(); ++number)
    by_table[changes_[number].table].push_back(number);
  // So that a read which row security would still filter fails.
  convert::with_settings(connection_, {{"row_security", "off"}}, [&] {
    for (const auto& [oid, numbers] : by_table) {
      const std::string table = connection_.query("SELECT $1::oid::regclass", {std::to_string(oid)})[0][0];
      std::vector<std::string> commands;
      for (const std::size_t number : numbers) {
        const ColumnChange& change = changes_[number];
        commands.push_back(fmt::format("ALTER {} TYPE {} USING {}", policy::quote_name(change.column),
                                       change.type, prepare_values(connection_, table, change, number)));
      }
      connection_.run(fmt::format("ALTER TABLE {} {}", table, fmt::join(commands, ", ")));
    }
  });
  connection_.run(detour[1]);
}

}  // namespace trias::proxy
