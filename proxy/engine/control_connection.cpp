#include "proxy/engine/control_connection.hpp"

#include <fcntl.h>
#include <libpq-fe.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <string_view>
#include <utility>

#include "proxy/engine/absence.hpp"

namespace trias::proxy {
namespace {

using Connection = std::unique_ptr<PGconn, void (*)(PGconn*)>;

// Start-up options outrank ALTER DATABASE ... SET.
constexpr std::string_view pinned_settings =
    "-c search_path=pg_catalog -c role=none -c standard_conforming_strings=on -c "
    "backslash_quote=safe_encoding "
    "-c array_nulls=on -c transform_null_equals=off -c quote_all_identifiers=off -c row_security=on "
    "-c check_function_bodies=on -c plpgsql.extra_errors=none -c exit_on_error=off -c "
    "client_min_messages=error "
    "-c DateStyle=ISO,MDY -c IntervalStyle=postgres -c TimeZone=UTC -c timezone_abbreviations=Default "
    "-c extra_float_digits=3 -c bytea_output=hex -c default_transaction_read_only=off "
    "-c default_transaction_deferrable=off -c default_transaction_isolation=read\\ committed "
    "-c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0 -c "
    "local_preload_libraries=";

// Which other settings exist depends on the engine's version and extensions, so it is asked.
constexpr const char* undo_owners_settings =
    "SELECT set_config(name, boot_val, false) FROM pg_settings "
    "WHERE source = 'database' AND context = 'user' AND boot_val IS NOT NULL";

// These can end a session before its first statement, and an older engine refuses their names.
std::string newer_timeouts(int server_version) {
  std::string options;
  if (server_version >= 14'00'00) options += " -c idle_session_timeout=0";
  if (server_version >= 17'00'00) options += " -c transaction_timeout=0";
  return options;
}

EngineError connection_failure(const PGconn* connection) {
  std::string message = PQerrorMessage(connection);
  message.erase(message.find_last_not_of('\n') + 1);
  return {"08006", message};
}

// Calls one of libpq's functions that take keywords and values.
template <typename Call>
auto with_settings(const EngineAddress& engine, const EngineHost& host, const std::string& database,
                   const std::string& more_options, Call call) {
  const std::string port = std::to_string(host.port);
  const std::string options = std::string(pinned_settings) + more_options;
  const std::array<std::pair<const char*, const char*>, 14> settings{{
      {"host", host.name.c_str()},
      {"port", port.c_str()},
      {"user", engine.user.c_str()},
      {"password", engine.password.c_str()},
      {"dbname", database.c_str()},
      {"sslmode", engine.sslmode.c_str()},
      {"sslrootcert", engine.sslrootcert.c_str()},
      {"gssencmode", "disable"},
      {"connect_timeout", "10"},
      {"keepalives_idle", "60"},
      {"tcp_user_timeout", engine.other_hosts.empty() ? "0" : "20000"},
      {"client_encoding", "UTF8"},
      {"application_name", "trias control"},
      {"options", options.c_str()},
  }};
  std::array<const char*, settings.size() + 1> keywords{};
  std::array<const char*, settings.size() + 1> values{};
  for (std::size_t index = 0; index < settings.size(); ++index) {
    std::tie(keywords[index], values[index]) = settings[index];
  }
  return call(keywords.data(), values.data(), /*expand_dbname=*/0);
}

// The engine keeps its end open until the session's process has gone.
void hang_up(PGconn* connection) {
  const std::string database = PQdb(connection);
  pollfd socket{.fd = ::fcntl(PQsocket(connection), F_DUPFD_CLOEXEC, 0), .events = POLLRDHUP};
  PQfinish(connection);
  if (socket.fd >= 0) {
    ::poll(&socket, 1, /*milliseconds*/ 1000);
    ::close(socket.fd);
  }
  Absence::leave(database);
}

Connection connect(const EngineAddress& engine, const EngineHost& host, const std::string& database,
                   const std::string& more_options) {
  if (!Absence::try_to_enter(database)) throw EngineError("55006", "the database is being dropped");
  Connection connection(with_settings(engine, host, database, more_options, PQconnectdbParams), PQfinish);
  if (PQstatus(connection.get()) != CONNECTION_OK) {
    Absence::leave(database);
    throw connection_failure(connection.get());
  }
  connection.get_deleter() = hang_up;
  PQsetNoticeProcessor(connection.get(), [](void*, const char*) {}, nullptr);
  return connection;
}

// Takes over the result. A NULL is left as the value's default.
template <typename Rows>
Rows rows_of(const PGconn* connection, PGresult* result) {
  const std::unique_ptr<PGresult, void (*)(PGresult*)> owner(result, PQclear);
  const ExecStatusType status = PQresultStatus(result);
  if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK && status != PGRES_EMPTY_QUERY) {
    const char* sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char* message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (PQstatus(connection) != CONNECTION_OK || sqlstate == nullptr || message == nullptr) {
      throw connection_failure(connection);
    }
    throw EngineError(sqlstate, message);
  }
  Rows rows(PQntuples(result));
  for (int row = 0; row < PQntuples(result); ++row) {
    rows[row].resize(PQnfields(result));
    for (int column = 0; column < PQnfields(result); ++column) {
      if (PQgetisnull(result, row, column) == 0)
        rows[row][column] = std::string(PQgetvalue(result, row, column), PQgetlength(result, row, column));
    }
  }
  return rows;
}

// libpq would stop at a NUL, and run less than it was given.
const char* whole(const std::string& text) {
  if (text.contains('\0')) throw EngineError("22021", "text for the engine can't contain a NUL character");
  return text.c_str();
}

}  // namespace

ControlConnection::ControlConnection(const EngineAddress& engine, const std::string& database)
    : engine_(engine), connection_(nullptr, PQfinish) {
  if (engine.other_hosts.empty()) {
    connection_ = connect(engine, engine.host_in_use(), database, {});
  } else {
    find_primary(database);
  }
  const int server_version = PQserverVersion(connection_.get());
  try {
    run(undo_owners_settings);
  } catch (const EngineError&) {
    connection_ = connect(engine, engine.host_at(turn_), database, newer_timeouts(server_version));
    run(undo_owners_settings);
  }
}

void ControlConnection::find_primary(const std::string& database) {
  const Turn first = engine_.turn();
  std::string failures;
  for (turn_ = first; turn_ - first <= engine_.other_hosts.size(); ++turn_) {
    const EngineHost host = engine_.host_at(turn_);
    try {
      connection_ = connect(engine_, host, database, {});
      if (run("SELECT pg_is_in_recovery()").at(0).at(0) == "f") {
        if (turn_ != first) engine_.fail_over(first, turn_);
        if (!healthy()) throw EngineError("08006", "the engine failed over during this login");
        return;
      }
      failures += "; " + host.name + " port " + std::to_string(host.port) + " is a standby";
    } catch (const EngineError& error) {
      // A wrong password or a missing database is no reason to leave a server that is up.
      const bool has_timed_out = std::string_view(error.what()).ends_with("timeout expired");
      if (turn_ == first && !has_timed_out &&
          with_settings(engine_, host, database, {}, PQpingParams) == PQPING_OK)
        throw;
      failures += std::string("; ") + error.what();
    }
  }
  throw EngineError("08006", "no host accepts writes: " + failures.substr(2));
}

ControlConnection::Rows ControlConnection::run(const std::string& script) {
  return rows_of<Rows>(connection_.get(), PQexec(connection_.get(), whole(script)));
}

ControlConnection::Rows ControlConnection::query(const std::string& sql,
                                                 const std::vector<std::string>& parameters) {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(whole(parameter));
  return rows_of<Rows>(connection_.get(),
                       PQexecParams(connection_.get(), whole(sql), static_cast<int>(values.size()), nullptr,
                                    values.data(), nullptr, nullptr, 0));
}

ControlConnection::BinaryRows ControlConnection::query_binary(const std::string& sql,
                                                              const std::vector<std::string>& parameters) {
  constexpr int binary = 1;
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string& parameter : parameters) {
    if (!std::in_range<int>(parameter.size()))
      throw EngineError("54000", "a value is too long for the engine");
    values.push_back(parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> formats(parameters.size(), binary);
  return rows_of<BinaryRows>(
      connection_.get(), PQexecParams(connection_.get(), whole(sql), static_cast<int>(values.size()), nullptr,
                                      values.data(), lengths.data(), formats.data(), binary));
}

// An engine that has gone while the connection was idle leaves its last error to be read, and then the end.
bool ControlConnection::healthy() const {
  return turn_ == engine_.turn() && PQconsumeInput(connection_.get()) == 1 &&
         PQconsumeInput(connection_.get()) == 1 && PQstatus(connection_.get()) == CONNECTION_OK;
}

bool ControlConnection::in_transaction() const {
  return PQtransactionStatus(connection_.get()) != PQTRANS_IDLE;
}

}  // namespace trias::proxy
