#include "proxy/keys/key_store.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <thread>

#include "crypto/master/master_key.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using crypto::Cipher;
using crypto::ColumnKey;
using crypto::MasterKey;
using crypto::Mode;

std::unique_ptr<MasterKey> new_master() {
  return crypto::key_file_master(crypto::generate_key_file().view(), "master.key");
}

std::string bytes_of(const ColumnKey& key) { return std::string(key.to_bytes().view()); }

std::vector<std::string> contents(const KeyStore& store) {
  std::vector<std::string> keys;
  for (const KeyVersion& key : store.list()) keys.push_back(key.name + bytes_of(store.find(key.id).value()));
  return keys;
}

// A store with two versions of "pay" and one of "ids".
struct Filled {
  Filled() {
    KeyStore::create(file, *master);
    KeyStore store(file, *master);
    store.current("pay", Mode::randomized, Cipher::aes);
    store.current("ids", Mode::deterministic, Cipher::sm4);
    store.add_version("pay");
    keys = contents(store);
  }

  bool opens_whole(MasterKey& key) const { return contents(KeyStore(file, key)) == keys; }

  bool is_refused(MasterKey& key, std::string_view cause = "holds the wrong master key") const {
    const std::string before = folder.read("keys.db");
    try {
      const KeyStore store(file, key);
      return false;
    } catch (const std::runtime_error& error) {
      CHECK(folder.read("keys.db") == before);
      return std::string_view(error.what()).contains(cause);
    }
  }

  void edit(const char* statement) const {
    SQLite::Database(file.string(), SQLite::OPEN_READWRITE).exec(statement);
  }

  void die_while_rotating(MasterKey& next) const {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      KeyStore(file, *master).rotate_master(next, [] { raise(SIGKILL); });
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    REQUIRE(WIFSIGNALED(status));
  }

  ScratchFolder folder;
  fs::path file = folder / "keys.db";
  std::unique_ptr<MasterKey> master = new_master();
  std::vector<std::string> keys;
};

// As a Vault token that may encrypt and not decrypt.
struct OneWayMaster final : MasterKey {
  std::string_view provider() const override { return "vault"; }
  std::string wrap(std::string_view /*key*/) override { return "wrapped"; }
  crypto::Secret unwrap(std::string_view /*wrapped*/) override { throw crypto::MasterKeyError("denied"); }
};

void fail_to_save() { throw std::runtime_error("the disk is full"); }

}  // namespace

TEST_CASE_FIXTURE(Filled, "a name keeps its key until a version is added, or its mode or cipher changes") {
  KeyStore store(file, *master);
  REQUIRE(store.versions("pay").size() == 2);
  CHECK(bytes_of(store.current("pay", Mode::randomized, Cipher::aes)) == bytes_of(store.versions("pay")[1]));
  CHECK(store.versions("Pay").empty());
  CHECK_THROWS_WITH(store.add_version("Pay"), "there is no key named Pay");
  CHECK(contents(store) == keys);

  store.current("pay", Mode::deterministic, Cipher::aes);
  store.current("pay", Mode::deterministic, Cipher::sm4);
  const ColumnKey fifth = store.add_version("pay");
  CHECK(fifth.mode() == Mode::deterministic);
  CHECK(fifth.cipher() == Cipher::sm4);
  CHECK_FALSE(store.find(fifth.id() + 1));

  const KeyStore reopened(file, *master);
  CHECK(contents(reopened) == contents(store));
  std::string listed;
  std::set<std::string> materials;
  for (const KeyVersion& key : reopened.list()) {
    listed += key.name + std::to_string(key.version) + " ";
    materials.emplace(reopened.find(key.id).value().material());
  }
  CHECK(listed == "ids1 pay1 pay2 pay3 pay4 pay5 ");
  CHECK(materials.size() == 6);
}

TEST_CASE_FIXTURE(Filled,
                  "the store's file is private, holds no key in the clear, and is never overwritten") {
  CHECK(fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  const KeyStore store(file, *master);
  for (const KeyVersion& key : store.list()) {
    CHECK(!folder.read("keys.db").contains(store.find(key.id).value().material()));
  }
  CHECK_THROWS_AS(KeyStore::create(file, *master), std::system_error);
  CHECK(opens_whole(*master));
}

TEST_CASE_FIXTURE(Filled, "another master key opens no key store") {
  CHECK(is_refused(*new_master()));
  CHECK(is_refused(*crypto::passphrase_master(crypto::Secret("some passphrase")),
                   "has the provider file, but the settings name passphrase"));
}

TEST_CASE("a damaged key store is refused with the cause") {
  for (const auto& [statement, cause] : {
           std::pair{"UPDATE keys SET name = 'other' WHERE name = 'ids'", "under another's name"},
           {"UPDATE keys SET version = 3 WHERE version = 2", "under another's name"},
           {"UPDATE keys SET id = id + 9 WHERE name = 'ids'", "under another's name"},
           {"UPDATE keys SET wrapped = substr(wrapped, 1, 50)", "fails authentication"},
           {"DELETE FROM masters", "names no master key"},
           {"PRAGMA user_version = 2", "it has format 2"},
       }) {
    const Filled filled;
    filled.edit(statement);
    CHECK(filled.is_refused(*filled.master, cause));
  }
}

TEST_CASE_FIXTURE(Filled, "a lost key store is not made afresh") {
  fs::resize_file(file, fs::file_size(file) / 2);
  CHECK(is_refused(*master, "malformed"));
  fs::resize_file(file, 0);
  CHECK(is_refused(*master, "it is empty"));
  fs::remove(file);
  CHECK(is_refused(*master, "it is missing"));
  CHECK_FALSE(fs::exists(file));
}

TEST_CASE_FIXTURE(Filled, "a key that can't be stored is given to nobody") {
  KeyStore store(file, *master);
  SUBCASE("the file is gone") { fs::remove(file); }
  SUBCASE("the file has another store key") { KeyStore(file, *master).rotate_master(*new_master()); }
  CHECK_THROWS_AS(store.add_version("pay"), std::runtime_error);
  CHECK_THROWS_AS(store.current("new", Mode::randomized, Cipher::aes), std::runtime_error);
  CHECK(contents(store) == keys);
}

TEST_CASE_FIXTURE(Filled, "rotation keeps every column key, and leaves the old master key nothing to open") {
  const std::string old_wrapping =
      SQLite::Database(file.string()).execAndGet("SELECT store_key FROM masters").getString();
  const auto next = new_master();
  KeyStore store(file, *master);
  store.rotate_master(*next);
  CHECK(opens_whole(*next));
  CHECK(is_refused(*master));
  CHECK(!folder.read("keys.db").contains(old_wrapping));
  store.add_version("ids");
  CHECK(contents(KeyStore(file, *next)) == contents(store));
}

TEST_CASE_FIXTURE(Filled, "a master key that can't unwrap is never put in force") {
  OneWayMaster next;
  CHECK_THROWS_WITH(KeyStore(file, *master).rotate_master(next, fail_to_save), "denied");
  CHECK(opens_whole(*master));
}

TEST_CASE_FIXTURE(Filled, "after a kill during rotation, the first master key to open the store is kept") {
  auto other = new_master();
  die_while_rotating(*other);
  SUBCASE("the old one") {}
  SUBCASE("the new one") { std::swap(master, other); }
  CHECK(opens_whole(*master));
  CHECK(is_refused(*other));
  CHECK(opens_whole(*master));
}

TEST_CASE_FIXTURE(Filled, "keys added between failed rotations open under any of their master keys") {
  auto second = new_master();
  auto third = new_master();
  {
    KeyStore store(file, *master);
    for (MasterKey* next : {second.get(), third.get()}) {
      CHECK_THROWS_WITH(store.rotate_master(*next, fail_to_save),
                        "the rotation did not finish, so the old master key still works: the disk is full");
      store.add_version("pay");
    }
    keys = contents(store);
  }
  SUBCASE("the first") {}
  SUBCASE("the second") { std::swap(master, second); }
  SUBCASE("the third") { std::swap(master, third); }
  CHECK(opens_whole(*master));
  CHECK(is_refused(*second));
  CHECK(is_refused(*third));
}

TEST_CASE_FIXTURE(Filled, "threads that ask for new keys during rotations all get the same ones") {
  KeyStore store(file, *master);
  std::vector<std::vector<std::string>> seen(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (std::vector<std::string>& own : seen) {
      threads.emplace_back([&] {
        for (int name = 0; name < 20; ++name) {
          own.push_back(bytes_of(store.current(std::to_string(name), Mode::randomized, Cipher::aes)));
        }
      });
    }
    for (int round = 0; round < 5; ++round) store.rotate_master(*(master = new_master()));
  }
  for (const std::vector<std::string>& own : seen) CHECK(own == seen[0]);
  CHECK(store.list().size() == keys.size() + 20);
  CHECK(contents(KeyStore(file, *master)) == contents(store));
}

}  // namespace trias::proxy
