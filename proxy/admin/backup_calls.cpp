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

}  // namespace

boost::json::value take_backup(const Call& call) {
  check_scope(call);
  Operations& operations = call.operations;
  const std::unique_lock only_one(operations.backing_up, std::try_to_lock);
  if (!only_one) throw ApiError(Status::conflict, "another backup is being taken: wait for it to end");
  std::uint64_t size = 0;
  try {
    write_backup(operations.folder, call.governor.jurisdiction(), call.keys, [&](std::string_view bytes) {
      call.send_ahead(R"({"bytes":")" + crypto::to_base64(bytes) + "\"}\n");
      size += bytes.size();
    });
  } catch (const std::exception&) {
    operations.monitor.note_backup(false);
    throw;
  }
  operations.monitor.note_backup(true);
  return boost::json::object{{"size", size}};
}

}  // namespace trias::proxy
