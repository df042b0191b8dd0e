// Takes out of the engine's files what a conversion's commit leaves of the old values.
#include <fmt/core.h>

#include "proxy/convert/conversion.hpp"
#include "proxy/convert/courtesy.hpp"

namespace trias::proxy {
namespace {

// The cut-over lists its tables, so that this still happens after a crash.
void analyze_converted(ControlConnection& connection) {
  if (connection.run("SELECT to_regclass('trias_private.converted') IS NULL")[0][0] == "t") return;
  for (const auto& table : connection.run(
           "SELECT oid::regclass FROM pg_class WHERE oid IN (SELECT relid FROM trias_private.converted)"))
    convert::with_retries([&] { connection.run("ANALYZE " + table[0]); });
  connection.run("DROP TABLE trias_private.converted");
}

// A rewrite keeps the dead rows that any snapshot in the database can see. That includes its own, which a
// transaction that has written holds back from any database.
void outlast_older_transactions(ControlConnection& connection) {
  const std::string now = connection.run("SELECT pg_current_xact_id()::xid")[0][0];
  convert::with_retries([&] {
    const auto older = connection.query(
        "SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND (age(backend_xid) > age($1::xid) OR "
        "datname = current_database() AND age(backend_xmin) > age($1::xid) "
        "AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)) "
        "UNION ALL SELECT FROM pg_prepared_xacts WHERE age(transaction) > age($1::xid)",
        {now});
    if (!older.empty()) throw EngineError("55P03", "an open transaction can still see the old values");
  });
}

}  // namespace

void purge_old_values(ControlConnection& connection) {
  convert::with_settings(connection, convert::courteous_settings(), [&] {
    analyze_converted(connection);
    outlast_older_transactions(connection);
    for (const char* catalog : {"pg_statistic", "pg_statistic_ext_data", "pg_attrdef", "pg_attribute"})
      convert::with_retries([&] { connection.run(fmt::format("VACUUM FULL {}", catalog)); });
  });
  // A checkpoint removes the segments before the one in which it starts, and the tables' emptied files.
  for (const char* statement : {"SELECT pg_switch_wal()", "CHECKPOINT"}) {
    try {
      connection.run(statement);
    } catch (const EngineError& error) {
      if (error.sqlstate != "42501") throw;  // then the engine does it in its own time
    }
  }
}

}  // namespace trias::proxy
