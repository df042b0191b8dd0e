#include "proxy/control/store.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <fmt/format.h>

#include <ctime>
#include <map>
#include <mutex>
#include <stdexcept>

#include "proxy/control/private_file.hpp"

namespace trias::proxy {
namespace {

using policy::AdminRole;

constexpr int store_format = 1;
constexpr int busy_milliseconds = 10'000;

// Roles are stored as AdminRole's numbers.
static_assert(static_cast<int>(AdminRole::data) == 1 && static_cast<int>(AdminRole::security) == 2 &&
              static_cast<int>(AdminRole::audit) == 3);

constexpr const char* schema = R"(
  CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    role_oid INTEGER NOT NULL,
    verifier TEXT NOT NULL,
    role INTEGER NOT NULL CHECK (role BETWEEN 0 AND 3),
    claimed INTEGER NOT NULL,
    valid_until INTEGER NOT NULL,
    invitation_hash TEXT,
    invitation_role INTEGER CHECK (invitation_role BETWEEN 0 AND 3),
    invitation_expires INTEGER
  ) STRICT;
  CREATE TABLE policies (
    number INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL
  ) STRICT;
  CREATE TABLE policy_approvals (
    policy INTEGER REFERENCES policies,
    database TEXT,
    digest TEXT,
    PRIMARY KEY (policy, database, digest)
  ) STRICT;
  CREATE TABLE statement_approvals (
    database TEXT,
    digest TEXT,
    PRIMARY KEY (database, digest)
  ) STRICT;
  CREATE TABLE audit_rules (
    number INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL
  ) STRICT;
  CREATE TABLE sealed_databases (name TEXT PRIMARY KEY) STRICT;
)";

AdminRole role_in(const SQLite::Column& column) { return static_cast<AdminRole>(column.getInt()); }

Account account_in(const SQLite::Statement& row) {
  Account account;
  account.name = row.getColumn("name").getString();
  account.role_oid = row.getColumn("role_oid").getUInt();
  account.verifier = row.getColumn("verifier").getString();
  account.role = role_in(row.getColumn("role"));
  account.claimed = row.getColumn("claimed").getInt() != 0;
  account.valid_until = row.getColumn("valid_until").getInt64();
  if (!row.isColumnNull("invitation_hash")) {
    account.invitation = {row.getColumn("invitation_hash").getString(),
                          role_in(row.getColumn("invitation_role")),
                          row.getColumn("invitation_expires").getInt64()};
  }
  return account;
}

std::set<CodeApproval> approvals_in(SQLite::Statement& rows) {
  std::set<CodeApproval> approvals;
  while (rows.executeStep()) approvals.insert({rows.getColumn(0).getString(), rows.getColumn(1).getString()});
  return approvals;
}

void insert_each(SQLite::Statement& insert, const std::set<CodeApproval>& approvals) {
  for (const CodeApproval& approval : approvals) {
    insert.bind(":database", approval.database);
    insert.bind(":digest", approval.digest);
    insert.exec();
    insert.reset();
  }
}

}  // namespace

struct Store::State {
  explicit State(const std::filesystem::path& file)
      : database(file.string(), SQLite::OPEN_READWRITE, busy_milliseconds) {
    const int version = database.execAndGet("PRAGMA user_version").getInt();
    if (version != store_format) {
      throw std::runtime_error(
          fmt::format("it has format {}; this Trias knows format {}", version, store_format));
    }
    // EXTRA also syncs the journal's removal, which is the commit.
    database.exec("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
    database.exec(
        "CREATE TABLE IF NOT EXISTS documents (kind TEXT, name TEXT, text TEXT NOT NULL, "
        "PRIMARY KEY (kind, name)) STRICT");
    SQLite::Statement rows(database, "SELECT * FROM accounts");
    while (rows.executeStep()) {
      const Account account = account_in(rows);
      accounts[account.name] = account;
    }
  }

  std::mutex disk_mutex;  // taken first, so that memory changes in the order that the disk does
  SQLite::Database database;
  std::mutex memory_mutex;
  std::map<std::string, Account, std::less<>> accounts;
};

void Store::create(const std::filesystem::path& file) {
  create_private_file(file, {});  // SQLite gives its journal the same mode
  SQLite::Database database(file.string(), SQLite::OPEN_READWRITE);
  database.exec(fmt::format("BEGIN; {} PRAGMA user_version = {}; COMMIT", schema, store_format));
}

Store::Store(const std::filesystem::path& file) {
  try {
    state_ = std::make_unique<State>(file);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("cannot open the control store {}: {}", file.native(), error.what()));
  }
}

Store::~Store() = default;

std::optional<Account> Store::account(std::string_view name) const {
  const std::lock_guard memory(state_->memory_mutex);
  const auto found = state_->accounts.find(name);
  if (found == state_->accounts.end()) return std::nullopt;
  return found->second;
}

std::vector<Account> Store::accounts() const {
  const std::lock_guard memory(state_->memory_mutex);
  std::vector<Account> all;
  all.reserve(state_->accounts.size());
  for (const auto& entry : state_->accounts) all.push_back(entry.second);
  return all;
}

void Store::put_account(const Account& account) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement put(state_->database, "REPLACE INTO accounts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
  put.bind(1, account.name);
  put.bind(2, account.role_oid);
  put.bind(3, account.verifier);
  put.bind(4, static_cast<int>(account.role));
  put.bind(5, static_cast<int>(account.claimed));
  put.bind(6, account.valid_until);
  if (account.invitation) {
    put.bind(7, account.invitation->code_hash);
    put.bind(8, static_cast<int>(account.invitation->role));
    put.bind(9, account.invitation->expires);
  }
  put.exec();
  const std::lock_guard memory(state_->memory_mutex);
  state_->accounts[account.name] = account;
}

void Store::remove_account(std::string_view name) {
  const std::string key(name);
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement remove(state_->database, "DELETE FROM accounts WHERE name = ?");
  remove.bind(1, key);
  remove.exec();
  const std::lock_guard memory(state_->memory_mutex);
  state_->accounts.erase(key);
}

std::optional<PolicyVersion> Store::current_policy() const {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement row(state_->database,
                        "SELECT number, time, author, text FROM policies ORDER BY number DESC LIMIT 1");
  if (!row.executeStep()) return std::nullopt;
  const std::int64_t number = row.getColumn(0).getInt64();
  SQLite::Statement approvals(state_->database,
                              "SELECT database, digest FROM policy_approvals WHERE policy = ?");
  approvals.bind(1, number);
  return PolicyVersion{number, row.getColumn(1).getInt64(), row.getColumn(2).getString(),
                       row.getColumn(3).getString(), approvals_in(approvals)};
}

std::int64_t Store::add_policy(const PolicyVersion& version) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Transaction transaction(state_->database);
  SQLite::Statement add(state_->database, "INSERT INTO policies (time, author, text) VALUES (?, ?, ?)");
  add.bind(1, std::int64_t{std::time(nullptr)});
  add.bind(2, version.author);
  add.bind(3, version.text);
  add.exec();
  const std::int64_t number = state_->database.getLastInsertRowid();
  SQLite::Statement approve(state_->database,
                            "INSERT INTO policy_approvals VALUES (:policy, :database, :digest)");
  approve.bind(":policy", number);
  insert_each(approve, version.approvals);
  transaction.commit();
  return number;
}

std::optional<std::string> Store::audit_rules() const {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement row(state_->database, "SELECT text FROM audit_rules ORDER BY number DESC LIMIT 1");
  if (!row.executeStep()) return std::nullopt;
  return row.getColumn(0).getString();
}

void Store::add_audit_rules(const std::string& author, const std::string& text) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement add(state_->database, "INSERT INTO audit_rules (time, author, text) VALUES (?, ?, ?)");
  add.bind(1, std::int64_t{std::time(nullptr)});
  add.bind(2, author);
  add.bind(3, text);
  add.exec();
}

std::set<CodeApproval> Store::statement_approvals() const {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement rows(state_->database, "SELECT database, digest FROM statement_approvals");
  return approvals_in(rows);
}

void Store::add_statement_approvals(const std::set<CodeApproval>& approvals) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Transaction transaction(state_->database);
  SQLite::Statement approve(state_->database,
                            "INSERT OR IGNORE INTO statement_approvals VALUES (:database, :digest)");
  insert_each(approve, approvals);
  transaction.commit();
}

std::set<std::string> Store::sealed_databases() const {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement rows(state_->database, "SELECT name FROM sealed_databases");
  std::set<std::string> names;
  while (rows.executeStep()) names.insert(rows.getColumn(0).getString());
  return names;
}

void Store::set_sealed(const std::string& database, bool is_sealed) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement change(state_->database, is_sealed ? "REPLACE INTO sealed_databases VALUES (?)"
                                                       : "DELETE FROM sealed_databases WHERE name = ?");
  change.bind(1, database);
  change.exec();
}

std::map<std::string, std::string> Store::documents(const std::string& kind) const {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement rows(state_->database, "SELECT name, text FROM documents WHERE kind = ?");
  rows.bind(1, kind);
  std::map<std::string, std::string> found;
  while (rows.executeStep()) found[rows.getColumn(0).getString()] = rows.getColumn(1).getString();
  return found;
}

void Store::put_document(const std::string& kind, const std::string& name, const std::string& text) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement put(state_->database, "REPLACE INTO documents VALUES (?, ?, ?)");
  put.bind(1, kind);
  put.bind(2, name);
  put.bind(3, text);
  put.exec();
}

void Store::remove_document(const std::string& kind, const std::string& name) {
  const std::lock_guard disk(state_->disk_mutex);
  SQLite::Statement remove(state_->database, "DELETE FROM documents WHERE kind = ? AND name = ?");
  remove.bind(1, kind);
  remove.bind(2, name);
  remove.exec();
}

}  // namespace trias::proxy
