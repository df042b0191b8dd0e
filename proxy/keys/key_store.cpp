#include "proxy/keys/key_store.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <fmt/format.h>

#include <cstring>
#include <ctime>
#include <map>
#include <mutex>

#include "crypto/master/master_key.hpp"
#include "crypto/primitives.hpp"
#include "proxy/control/private_file.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using crypto::Cipher;
using crypto::ColumnKey;
using crypto::MasterKey;
using crypto::Mode;
using crypto::Secret;

constexpr int format_version = 1;
constexpr int busy_milliseconds = 10'000;

// The master key wraps a store key, which wraps the column keys: so Vault or a token is needed only to start
// and to rotate. `masters` has one row, but during a rotation; then an older row's `successor` is the next
// row's store key, wrapped by its own.
constexpr const char* schema = R"(
  CREATE TABLE masters (
    number INTEGER PRIMARY KEY,
    provider TEXT NOT NULL,
    store_key BLOB NOT NULL,
    successor BLOB
  ) STRICT;
  CREATE TABLE keys (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    created INTEGER NOT NULL,
    wrapped BLOB NOT NULL,
    UNIQUE (name, version)
  ) STRICT;
)";

struct Entry {
  KeyVersion about;
  ColumnKey key;
};

struct MasterRow {
  std::string provider;
  std::string store_key;
  std::string successor;
};

ColumnKey new_store_key() { return ColumnKey::generate(1, Mode::randomized, Cipher::aes); }

// Starts anywhere in the lower half, so that another server's values are told from damaged ones.
std::uint32_t first_id() {
  std::uint32_t random = 0;
  std::memcpy(&random, crypto::random_bytes(sizeof random).data(), sizeof random);
  return 1 + random % (ColumnKey::largest_id / 2);
}

// The label is sealed with the key, so that no edit of the file can move a key to another name.
std::string wrap(const ColumnKey& store_key, std::string_view label, const ColumnKey& key) {
  std::string wrapped;
  crypto::Sealer(store_key).seal(Secret::joined({label, key.to_bytes().view()}).view(), wrapped);
  return wrapped;
}

ColumnKey unwrap(const ColumnKey& store_key, std::string_view label, std::string_view wrapped) {
  Secret room(wrapped.size());
  std::string_view text;
  try {
    text = room.view().substr(0, crypto::Opener(store_key).open(wrapped, {room.data(), room.size()}));
  } catch (const crypto::OpenError&) {
    throw std::runtime_error("it is damaged: a key fails authentication");
  }
  if (!text.starts_with(label)) throw std::runtime_error("it is damaged: a key is under another's name");
  return ColumnKey::from_bytes(text.substr(label.size()));
}

std::string label_of(const KeyVersion& key) {
  return fmt::format("{} {} {} {}", key.id, key.version, key.name.size(), key.name);
}

// A Vault token, for one, may be allowed to wrap and not to unwrap.
std::string wrap_and_check(MasterKey& master, const ColumnKey& store_key) {
  const Secret bytes = store_key.to_bytes();
  std::string wrapped = master.wrap(bytes.view());
  if (!crypto::equal_secrets(master.unwrap(wrapped).view(), bytes.view())) {
    throw crypto::MasterKeyError("the master key does not give back what it wrapped");
  }
  return wrapped;
}

void bind_blob(SQLite::Statement& statement, int index, const std::string& bytes) {
  statement.bind(index, bytes.data(), static_cast<int>(bytes.size()));
}

void insert_master(SQLite::Database& database, std::string_view provider, const std::string& wrapped) {
  SQLite::Statement insert(database, "INSERT INTO masters (provider, store_key) VALUES (?, ?)");
  insert.bind(1, std::string(provider));
  bind_blob(insert, 2, wrapped);
  insert.exec();
}

void configure(SQLite::Database& database) {
  // EXTRA also syncs the journal's removal, which is the commit.
  database.exec("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON");
}

std::vector<MasterRow> read_masters(SQLite::Database& database) {
  const int version = database.execAndGet("PRAGMA user_version").getInt();
  if (version == 0) throw std::runtime_error("it is empty, or is not a key store: restore it from a backup");
  if (version != format_version) {
    throw std::runtime_error(
        fmt::format("it has format {}; this Trias knows format {}", version, format_version));
  }
  configure(database);
  std::vector<MasterRow> masters;
  SQLite::Statement rows(database, "SELECT provider, store_key, successor FROM masters ORDER BY number");
  while (rows.executeStep()) {
    masters.push_back(
        {rows.getColumn(0).getString(), rows.getColumn(1).getString(), rows.getColumn(2).getString()});
  }
  if (masters.empty()) throw std::runtime_error("it is damaged: it names no master key");
  return masters;
}

// Returns the newest store key, by way of the newest row that `master` opens.
ColumnKey unlock(const std::vector<MasterRow>& rows, MasterKey& master) {
  std::string failure = fmt::format("its master key has the provider {}, but the settings name {}",
                                    rows.back().provider, master.provider());
  for (std::size_t row = rows.size(); row-- > 0;) {
    if (rows[row].provider != master.provider()) continue;
    try {
      ColumnKey key = ColumnKey::from_bytes(master.unwrap(rows[row].store_key).view());
      for (; row + 1 < rows.size(); ++row) key = unwrap(key, {}, rows[row].successor);
      return key;
    } catch (const crypto::MasterKeyError& error) {
      failure = error.what();
    }
  }
  throw crypto::MasterKeyError(failure);
}

}  // namespace

class KeyStore::State {
 public:
  State(const fs::path& file, MasterKey& master)
      : database_(file.string(), SQLite::OPEN_READWRITE, busy_milliseconds),
        store_key_(unlock(read_masters(database_), master)) {
    SQLite::Statement rows(database_, "SELECT name, version, id, created, wrapped FROM keys ORDER BY id");
    while (rows.executeStep()) {
      KeyVersion about{.name = rows.getColumn(0).getString(),
                       .version = rows.getColumn(1).getInt(),
                       .id = rows.getColumn(2).getUInt(),
                       .created = rows.getColumn(3).getInt64()};
      ColumnKey key = unwrap(store_key_, label_of(about), rows.getColumn(4).getString());
      about.mode = key.mode();
      about.cipher = key.cipher();
      remember({std::move(about), std::move(key)});
    }
    // A rotation was cut short. Finishing one to this master key leaves the other with nothing to open.
    if (database_.execAndGet("SELECT count(*) FROM masters").getInt() > 1) rotate(master, {});
  }

  // These two need `disk`.
  ColumnKey add(std::string_view name, Mode mode, Cipher cipher) {
    const std::uint32_t id = by_id.empty() ? first_id() : by_id.rbegin()->first + 1;
    if (id > ColumnKey::largest_id) throw std::runtime_error("the key store has no key id left");
    const auto earlier = by_name.find(name);
    const int version = earlier == by_name.end() ? 1 : earlier->second.back()->about.version + 1;
    const Entry entry{{std::string(name), version, id, mode, cipher, std::time(nullptr)},
                      ColumnKey::generate(id, mode, cipher)};
    write([&] { put(entry, store_key_); });
    remember(entry);
    return entry.key;
  }

  void rotate(MasterKey& next, const std::function<void()>& put_in_force) {
    ColumnKey next_key = new_store_key();
    const std::string wrapped = wrap_and_check(next, next_key);
    write([&] {
      SQLite::Statement link(database_, "UPDATE masters SET successor = ? WHERE successor IS NULL");
      bind_blob(link, 1, wrap(store_key_, {}, next_key));
      link.exec();
      insert_master(database_, next.provider(), wrapped);
      for (const auto& [id, entry] : by_id) put(entry, next_key);
    });
    store_key_ = std::move(next_key);
    try {
      if (put_in_force) put_in_force();
      write([&] { database_.exec("DELETE FROM masters WHERE successor IS NOT NULL"); });
    } catch (const std::exception& error) {
      throw std::runtime_error(
          fmt::format("the rotation did not finish, so the old master key still works: {}", error.what()));
    }
  }

  // Needs `disk` or `memory`.
  const ColumnKey* newest(std::string_view name) const {
    const auto found = by_name.find(name);
    return found == by_name.end() ? nullptr : &found->second.back()->key;
  }

  // The maps change under both locks, `disk` first. So either is enough to read them.
  std::mutex disk;
  std::mutex memory;
  std::map<std::uint32_t, Entry> by_id;
  std::map<std::string, std::vector<const Entry*>, std::less<>> by_name;

 private:
  void remember(Entry entry) {
    const std::lock_guard lock(memory);
    const std::uint32_t id = entry.about.id;
    const Entry& kept = by_id.emplace(id, std::move(entry)).first->second;
    by_name[kept.about.name].push_back(&kept);
  }

  void put(const Entry& entry, const ColumnKey& store_key) {
    SQLite::Statement put(database_, "REPLACE INTO keys VALUES (?, ?, ?, ?, ?)");
    put.bind(1, entry.about.id);
    put.bind(2, entry.about.name);
    put.bind(3, entry.about.version);
    put.bind(4, entry.about.created);
    bind_blob(put, 5, wrap(store_key, label_of(entry.about), entry.key));
    put.exec();
  }

  // A commit that reports failure may still have happened. A key wrapped by the wrong store key would then be
  // lost, so each write first checks that the file's newest store key is the one in memory.
  void write(const std::function<void()>& change) {
    try {
      SQLite::Transaction transaction(database_);
      if (newest_master() != master_number_) {
        throw std::runtime_error("the key store has changed under the server: restart it");
      }
      change();
      const std::int64_t number = newest_master();
      transaction.commit();
      master_number_ = number;
    } catch (const SQLite::Exception& error) {
      throw std::runtime_error(
          fmt::format("cannot write the key store {}: {}", database_.getFilename(), error.what()));
    }
  }

  std::int64_t newest_master() { return database_.execAndGet("SELECT max(number) FROM masters").getInt64(); }

  SQLite::Database database_;
  ColumnKey store_key_;
  std::int64_t master_number_ = newest_master();
};

void KeyStore::create(const fs::path& file, MasterKey& master) {
  const std::string wrapped = wrap_and_check(master, new_store_key());
  create_private_file(file, {});  // SQLite gives its journal the same mode
  SQLite::Database database(file.string(), SQLite::OPEN_READWRITE);
  configure(database);
  database.exec(fmt::format("BEGIN; {} PRAGMA user_version = {}", schema, format_version));
  insert_master(database, master.provider(), wrapped);
  database.exec("COMMIT");
}

KeyStore::KeyStore(const fs::path& file, MasterKey& master) {
  try {
    if (!fs::exists(file)) throw std::runtime_error("it is missing: restore it from a backup");
    state_ = std::make_unique<State>(file, master);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("cannot open the key store {}: {}", file.native(), error.what()));
  }
}

KeyStore::~KeyStore() = default;

ColumnKey KeyStore::current(std::string_view name, Mode mode, Cipher cipher) {
  const auto suits = [&](const ColumnKey* key) {
    return key != nullptr && key->mode() == mode && key->cipher() == cipher;
  };
  {
    const std::lock_guard memory(state_->memory);
    if (const ColumnKey* key = state_->newest(name); suits(key)) return *key;
  }
  const std::lock_guard disk(state_->disk);
  const ColumnKey* key = state_->newest(name);
  return suits(key) ? *key : state_->add(name, mode, cipher);
}

ColumnKey KeyStore::add_version(std::string_view name) {
  const std::lock_guard disk(state_->disk);
  const ColumnKey* key = state_->newest(name);
  if (key == nullptr) throw std::runtime_error(fmt::format("there is no key named {}", name));
  return state_->add(name, key->mode(), key->cipher());
}

std::optional<ColumnKey> KeyStore::find(std::uint32_t id) const {
  const std::lock_guard memory(state_->memory);
  const auto found = state_->by_id.find(id);
  if (found == state_->by_id.end()) return std::nullopt;
  return found->second.key;
}

std::vector<ColumnKey> KeyStore::versions(std::string_view name) const {
  const std::lock_guard memory(state_->memory);
  std::vector<ColumnKey> keys;
  if (const auto found = state_->by_name.find(name); found != state_->by_name.end()) {
    for (const Entry* entry : found->second) keys.push_back(entry->key);
  }
  return keys;
}

std::vector<KeyVersion> KeyStore::list() const {
  const std::lock_guard memory(state_->memory);
  std::vector<KeyVersion> all;
  for (const auto& [name, entries] : state_->by_name) {
    for (const Entry* entry : entries) all.push_back(entry->about);
  }
  return all;
}

void KeyStore::rotate_master(MasterKey& next, const std::function<void()>& put_in_force) {
  const std::lock_guard disk(state_->disk);
  state_->rotate(next, put_in_force);
}

}  // namespace trias::proxy
