#include "proxy/backup/backup.hpp"

#include <SQLiteCpp/Database.h>
#include <fmt/chrono.h>
#include <sqlite3.h>

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <thread>

#include "audit/snapshot.hpp"
#include "crypto/master/master_key.hpp"
#include "proxy/backup/engine_copy.hpp"
#include "proxy/backup/recovery_key.hpp"
#include "proxy/govern/jurisdiction.hpp"
#include "proxy/keys/custody.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Files = std::map<fs::path, std::string>;

constexpr int sqlite_patience_milliseconds = 10'000;
constexpr int tries_for_a_quiet_moment = 40;
constexpr std::uint64_t audit_piece_bytes = 1 << 20;

// Through SQLite, since closing any other descriptor of the file would drop the server's own locks on it.
std::string image_of(const fs::path& file) {
  const SQLite::Database database(file.string(), SQLite::OPEN_READONLY, sqlite_patience_milliseconds);
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, decltype(&sqlite3_free)> image(
      sqlite3_serialize(database.getHandle(), "main", &size, 0), sqlite3_free);
  if (!image)
    throw std::runtime_error(fmt::format("can't read {}: {}", file.native(), database.getErrorMsg()));
  return {image.get(), image.get() + size};
}

// A change of accounts commits in the engine first, and is stored a moment later.
bool accounts_are_in_step(Jurisdiction& jurisdiction) {
  std::map<std::string, std::string> unmatched;
  for (const auto& role :
       jurisdiction.maintenance.query("SELECT rolname, oid FROM pg_roles WHERE oid >= 16384"))
    unmatched[role[0]] = role[1];
  for (const Account& account : jurisdiction.store.accounts()) {
    if (unmatched[account.name] != std::to_string(account.role_oid)) return false;
    unmatched.erase(account.name);
  }
  return unmatched.empty();
}

// Returns the control store as it is at the moment that the engine's copy will show.
std::string fix_moment(const ServerFolder& folder, Jurisdiction& jurisdiction, EngineCopy& engine) {
  for (int tries = 1;; ++tries, std::this_thread::sleep_for(50ms)) {
    const std::lock_guard still(jurisdiction.changing);
    const bool is_last = tries == tries_for_a_quiet_moment;  // a crash may have left them apart for good
    if (!is_last && !accounts_are_in_step(jurisdiction)) continue;
    engine.mark_end();
    if (is_last || accounts_are_in_step(jurisdiction)) return image_of(folder.store());
  }
}

// Keys are never deleted, so a later copy serves an earlier moment. A key file goes into the folder wherever
// it was, because the next rotation overwrites it.
void add_keys(const ServerFolder& folder, const KeyCustody& keys, Files& files) {
  keys.while_still([&](const MasterSettings& master) {
    const bool has_file = master.provider == "file";
    const fs::path key_store = KeyCustody::store_file(folder.path);
    files[key_store] = image_of(key_store);
    folder.read_settings();  // so that a fault is named with its path
    files[folder.settings_file()] =
        Settings::with_master_key(read_file(folder.settings_file()), has_file ? MasterSettings() : master);
    if (!has_file) return;
    const fs::path key_file = master.key_file(folder.path);
    crypto::key_file_master(files[folder.path / default_key_file] = read_file(key_file), key_file);
  });
}

void add_small_files(const ServerFolder& folder, Files& files) {
  for (const fs::path& needed : {folder.root_key(), folder.certificate(), folder.private_key()})
    files[needed] = read_file(needed);
  std::vector<fs::path> others{folder.audit_key(), folder.demo(), folder.logins()};
  for (const fs::path& inner : {folder.keys(), folder.tls()}) {
    for (const auto& entry : fs::directory_iterator(inner)) others.push_back(entry.path());
  }
  for (const fs::path& file : others) {
    const bool is_passing = file.native().ends_with("-journal") || file.extension() == ".trias-draft";
    if (!is_passing && !files.contains(file) && fs::is_regular_file(file)) files[file] = read_file(file);
  }
}

void write_audit_log(const audit::Snapshot& snapshot, ArchiveWriter& archive) {
  std::string piece;
  for (const audit::Snapshot::Segment& segment : snapshot.segments) {
    archive.begin("audit/" + segment.name);
    for (std::uint64_t offset = 0; offset < segment.size; offset += audit_piece_bytes) {
      segment.file->read(offset, std::min(audit_piece_bytes, segment.size - offset), piece);
      archive.add(piece);
    }
    archive.end();
  }
  archive.put("audit.head", snapshot.head);
}

}  // namespace

void write_backup(const ServerFolder& folder, Jurisdiction& jurisdiction, const KeyCustody& keys,
                  const ArchiveWriter::Sink& sink) {
  ArchiveWriter archive(RecoveryCheck::read(folder.recovery_check()).backup_keys, sink);
  std::optional<EngineCopy> engine;
  if (jurisdiction.engine.is_bundled) engine.emplace(jurisdiction.engine).write_files(archive);

  Files files;
  files[folder.store()] = engine ? fix_moment(folder, jurisdiction, *engine) : image_of(folder.store());
  const boost::json::object about{{"time", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))}};
  const audit::Snapshot audit_log = jurisdiction.auditor.log.snapshot();
  add_keys(folder, keys, files);
  add_small_files(folder, files);

  if (engine) engine->write_wal(archive);
  engine.reset();
  for (const auto& [file, bytes] : files) archive.put(file.lexically_relative(folder.path).native(), bytes);
  write_audit_log(audit_log, archive);
  archive.put(about_entry, boost::json::serialize(about));
  archive.finish();
}

}  // namespace trias::proxy
