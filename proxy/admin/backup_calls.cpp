#include "crypto/primitives.hpp"
#include "proxy/admin/call.hpp"
#include "proxy/admin/operations.hpp"
#include "proxy/backup/backup.hpp"
#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {
namespace {

// A backup that lacks the tables must never pass for a whole one.
void check_scope(const Call& call) {
  const boost::json::value* given = call.body.if_contains("without_data");
  if (given != nullptr && !given->is_bool())
    throw ApiError(Status::bad_request, "the body's \"without_data\" must be true or false");
  const bool without_data = given != nullptr && given->get_bool();
  if (without_data != call.governor.jurisdiction().engine.is_bundled) return;
  throw ApiError(Status::unprocessable,
                 without_data
                     ? "--without-data is for a server with an upstream: leave it out"
                     : "Trias can't back up an upstream's data: use the upstream's own physical backups "
                       "for that, and add --without-data for the policy, accounts, keys and audit log");
}

// PostgreSQL's base backup leaves their rows out.
boost::json::array unlogged_tables(Jurisdiction& jurisdiction) {
  boost::json::array names;
  if (!jurisdiction.engine.is_bundled) return names;
  for (const auto& database :
       jurisdiction.maintenance.query("SELECT datname FROM pg_database WHERE datallowconn ORDER BY 1")) {
    try {
      for (const auto& row :
           ControlConnection(jurisdiction.engine, database[0])
               .run("SELECT format('%I.%s', current_database(), oid::regclass) FROM pg_class "
                    "WHERE relkind = 'r' AND relpersistence = 'u' ORDER BY 1"))
        names.emplace_back(row[0]);
    } catch (const EngineError&) {
      if (jurisdiction.maintenance.has_database(database[0])) throw;
    }
  }
  return names;
}

}  // namespace

boost::json::value take_backup(const Call& call) {
  check_scope(call);
  Operations& operations = call.operations;
  const std::unique_lock only_one(operations.backing_up, std::try_to_lock);
  if (!only_one) throw ApiError(Status::conflict, "another backup is being taken: wait for it to end");
  std::uint64_t size = 0;
  boost::json::array unlogged;
  try {
    unlogged = unlogged_tables(call.governor.jurisdiction());
    write_backup(operations.folder, call.governor.jurisdiction(), call.keys, [&](std::string_view bytes) {
      call.send_ahead(R"({"bytes":")" + crypto::to_base64(bytes) + "\"}\n");
      size += bytes.size();
    });
  } catch (const std::exception&) {
    operations.monitor.note_backup(false);
    throw;
  }
  operations.monitor.note_backup(true);
  return boost::json::object{{"size", size}, {"unlogged", std::move(unlogged)}};
}

}  // namespace trias::proxy
