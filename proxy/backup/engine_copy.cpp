#include "proxy/backup/engine_copy.hpp"

#include <libpq-fe.h>

#include <array>

namespace trias::proxy {
namespace {

constexpr std::size_t wal_piece_bytes = 1 << 20;

// The last byte before the end decides the last segment, since an end may lie on a boundary.
constexpr const char* wal_segments = R"(
  SELECT pg_walfile_name('0/1'::pg_lsn + number * size), size
  FROM (SELECT setting::numeric FROM pg_settings WHERE name = 'wal_segment_size') AS segment (size),
       generate_series(div($1::pg_lsn - '0/0', size), div($2::pg_lsn - '0/1', size)) AS number
  ORDER BY number)";

// PostgreSQL 15's BASE_BACKUP command, as "Streaming Replication Protocol" in its manual has it.
class BaseBackup {
 public:
  explicit BaseBackup(const EngineAddress& engine) {
    const std::string port = std::to_string(engine.port);
    const std::array<const char*, 7> keys{"host",        "port",    "user", "password",
                                          "replication", "options", nullptr};
    const std::array<const char*, 7> values{engine.host.c_str(),
                                            port.c_str(),
                                            engine.user.c_str(),
                                            engine.password.c_str(),
                                            "true",
                                            "-c client_min_messages=error",
                                            nullptr};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), 0));
    if (PQsendQuery(connection_.get(), "BASE_BACKUP (LABEL 'trias', CHECKPOINT 'fast', WAIT false)") != 1)
      fail();
  }

  // Returns the position from which the write-ahead log is needed.
  std::string write_to(ArchiveWriter& archive) {
    std::string start = PQgetvalue(expect(PGRES_TUPLES_OK).get(), 0, 0);
    if (PQntuples(expect(PGRES_TUPLES_OK).get()) != 1)
      throw EngineError("0A000", "it has tablespaces outside its folder, which a backup can't hold");
    expect(PGRES_COPY_OUT);
    char* bytes = nullptr;
    for (int size = 0; (size = PQgetCopyData(connection_.get(), &bytes, 0)) > 0;) {
      const std::unique_ptr<char, decltype(&PQfreemem)> owner(bytes, PQfreemem);
      if (bytes[0] == 'd') archive.add(std::string_view(bytes, size).substr(1));
    }
    expect(PGRES_TUPLES_OK);
    expect(PGRES_COMMAND_OK);
    return start;
  }

 private:
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  Result expect(ExecStatusType status) {
    Result result(PQgetResult(connection_.get()), PQclear);
    if (PQresultStatus(result.get()) != status) fail();
    return result;
  }

  [[noreturn]] void fail() const {
    const std::string message = PQerrorMessage(connection_.get());
    throw EngineError("58000", message.substr(0, message.find('\n')));
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
};

}  // namespace

EngineCopy::EngineCopy(const EngineAddress& engine) : engine_(engine), control_(engine, "postgres") {
  control_.run("SELECT pg_create_physical_replication_slot('trias_backup_' || pg_backend_pid(), true, true)");
}

void EngineCopy::write_files(ArchiveWriter& archive) {
  archive.begin(engine_entry);
  start_ = BaseBackup(engine_).write_to(archive);
  archive.end();
}

void EngineCopy::mark_end() { end_ = control_.run("SELECT pg_switch_wal()").at(0).at(0); }

void EngineCopy::write_wal(ArchiveWriter& archive) {
  for (const auto& segment : control_.query(wal_segments, {start_, end_})) {
    archive.begin(std::string(wal_prefix) + segment[0]);
    for (std::size_t offset = 0; offset < std::stoull(segment[1]); offset += wal_piece_bytes) {
      const auto rows = control_.query_binary(
          "SELECT pg_read_binary_file('pg_wal/' || $1::text, $2::text::bigint, $3::text::bigint)",
          {segment[0], std::to_string(offset), std::to_string(wal_piece_bytes)});
      const std::string piece = rows.at(0).at(0).value_or("");
      if (piece.size() != wal_piece_bytes) throw EngineError("58030", "its write-ahead log is cut short");
      archive.add(piece);
    }
    archive.end();
  }
}

}  // namespace trias::proxy
