#include <doctest/doctest.h>

#include <ctime>

#include "policy/refusal.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/control/throttle.hpp"
#include "proxy/engine/address.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;
using policy::AdminRole;
using namespace std::chrono_literals;

constexpr auto owner_only = fs::perms::owner_read | fs::perms::owner_write;

struct Files {
  Files() {
    Store::create(store_file);
    Secrets::create(key_file);
  }
  ScratchFolder folder;
  fs::path store_file = folder / "store";
  fs::path key_file = folder / "key";
};

std::shared_ptr<const policy::Policy> empty_policy() { return std::make_shared<policy::Policy>(); }

struct Logins : Files {
  Logins() {
    const std::string verifier = wire::Verifier::from_password("password", 1).text();
    store.put_account({.name = "ada", .verifier = verifier, .valid_until = std::time(nullptr) + 3600});
    store.put_account({.name = "expired", .verifier = verifier, .valid_until = 1});
    store.put_account({.name = "group"});
  }
  Store store{store_file};
  Secrets secrets{key_file};
  Authenticator authenticator{store, secrets, empty_policy};
};

}  // namespace

TEST_CASE_FIXTURE(Files, "the store and the key are private, and never overwritten") {
  CHECK(fs::status(store_file).permissions() == owner_only);
  CHECK(fs::status(key_file).permissions() == owner_only);
  const std::string before = folder.read("store") + folder.read("key");
  CHECK_THROWS_WITH(Store::create(store_file), Contains("File exists"));
  CHECK_THROWS_WITH(Secrets::create(key_file), Contains("File exists"));
  CHECK(before == folder.read("store") + folder.read("key"));
}

TEST_CASE_FIXTURE(Files, "accounts survive a restart") {
  const std::string name = "员工'); --\xFF";
  {
    Store store(store_file);
    store.put_account({.name = name, .invitation = Invitation{"old"}});
    store.put_account({name, 4'000'000'000, "verifier", AdminRole::audit, true, 1LL << 40});
    store.put_account({.name = "invited", .invitation = Invitation{{"a\0b", 3}, AdminRole::security, 7}});
    store.put_account({.name = "gone"});
    store.remove_account("gone");
    CHECK_FALSE(store.account("gone"));
  }
  const Store store(store_file);
  CHECK(store.accounts().size() == 2);
  const Account account = store.account(name).value();
  CHECK(account.role_oid == 4'000'000'000);
  CHECK(account.verifier == "verifier");
  CHECK(account.role == AdminRole::audit);
  CHECK(account.claimed);
  CHECK(account.valid_until == 1LL << 40);
  CHECK_FALSE(account.invitation);
  const Invitation invitation = store.account("invited").value().invitation.value();
  CHECK(invitation.code_hash == std::string("a\0b", 3));
  CHECK(invitation.role == AdminRole::security);
  CHECK(invitation.expires == 7);
}

TEST_CASE_FIXTURE(Files, "a policy's approvals end with it, and a statement's last") {
  const std::set<CodeApproval> second{{"a", "2"}, {"b", "2"}};
  {
    Store store(store_file);
    CHECK_FALSE(store.current_policy());
    CHECK(store.add_policy({.author = "ada", .text = "one", .approvals = {{"a", "1"}}}) == 1);
    store.add_statement_approvals({{"a", "3"}});
    CHECK(store.add_policy({.author = "bob", .text = "two", .approvals = second}) == 2);
    store.add_statement_approvals({{"a", "3"}, {"a", "4"}});
  }
  const Store store(store_file);
  const PolicyVersion current = store.current_policy().value();
  CHECK(current.number == 2);
  CHECK(current.time > 0);
  CHECK(current.author == "bob");
  CHECK(current.text == "two");
  CHECK(current.approvals == second);
  CHECK(store.statement_approvals() == std::set<CodeApproval>{{"a", "3"}, {"a", "4"}});
}

TEST_CASE_FIXTURE(Files, "a store that is missing, damaged or newer is not opened") {
  CHECK_THROWS_WITH(Store(folder / "missing"), Contains("cannot open the control store"));
  CHECK_FALSE(fs::exists(folder / "missing"));
  CHECK_THROWS_WITH(Store{key_file}, Contains("not a database"));
  std::string bytes = folder.read("store");
  bytes.at(63) = 99;  // the last byte of SQLite's user_version
  folder.write("store", bytes);
  CHECK_THROWS_WITH(Store{store_file}, Contains("it has format 99"));
}

TEST_CASE_FIXTURE(Files, "secrets depend on the key, the purpose and the account") {
  const Secrets secrets(key_file);
  Secrets::create(folder / "other");
  CHECK(secrets.key_for("a").size() == 32);
  CHECK(secrets.key_for("a") == Secrets(key_file).key_for("a"));
  CHECK(secrets.key_for("a") != secrets.key_for("b"));
  CHECK(secrets.key_for("a") != Secrets(folder / "other").key_for("a"));
  const auto verifier = wire::Verifier::parse(secrets.engine_verifier("ada")).value();
  CHECK(verifier.matches(secrets.engine_password("ada")));
  CHECK_FALSE(verifier.matches(secrets.engine_password("bob")));
}

TEST_CASE_FIXTURE(Files, "a key file is used only if it is whole and private") {
  const std::string good = folder.read("key");
  const std::string key = Secrets(key_file).key_for("a");
  folder.write("key", good.substr(0, good.size() - 1) + "\r\n");
  CHECK(Secrets(key_file).key_for("a") == key);
  std::string flipped = good;
  flipped[20] = flipped[20] == 'A' ? 'B' : 'A';
  for (const std::string& bad : {flipped, good.substr(0, 30), std::string()}) {
    folder.write("key", bad);
    CHECK_THROWS_WITH(Secrets{key_file}, Contains("is damaged"));
  }
  folder.write("key", "trias-key 2 x");
  CHECK_THROWS_WITH(Secrets{key_file}, Contains("newer Trias"));
  folder.write("key", good);
  fs::permissions(key_file, owner_only | fs::perms::group_read);
  CHECK_THROWS_WITH(Secrets{key_file}, Contains("give it mode 0600"));
  CHECK_THROWS_WITH(Secrets(folder / "missing"), Contains("No such file"));
}

TEST_CASE("a new password has 8 characters to 1024 bytes") {
  CHECK(wire::Verifier::parse(verifier_for_new_password("12345678")).value().matches("12345678"));
  CHECK_NOTHROW(verifier_for_new_password(std::string(1024, 'x')));
  for (const std::string& bad : {std::string("1234567"), std::string("七个汉字不够长"),
                                 std::string(1025, 'x'), std::string("1234\0abcd", 9)}) {
    CHECK_THROWS_AS(verifier_for_new_password(bad), policy::Refusal);
  }
}

TEST_CASE_FIXTURE(Logins, "only a current password logs in") {
  CHECK(authenticator.check_password("::1", "ada", "password").value().name == "ada");
  CHECK_FALSE(authenticator.check_password("::1", "ada", "Password"));
  CHECK_FALSE(authenticator.check_password("::1", "Ada", "password"));
  CHECK_FALSE(authenticator.check_password("::1", "expired", "password"));
  CHECK_FALSE(authenticator.check_password("::1", "group", ""));
  CHECK(authenticator.credentials("expired").obstacle == "the password has expired");
}

TEST_CASE_FIXTURE(Logins, "an unknown name has a salt like an account's, the same after a restart") {
  const wire::Verifier stand_in = authenticator.credentials("nobody").verifier;
  const wire::Verifier real = wire::Verifier::parse(verifier_for_new_password("password")).value();
  CHECK(stand_in.iterations == real.iterations);
  CHECK(stand_in.salt.size() == real.salt.size());
  CHECK(stand_in.salt == Authenticator(store, secrets, empty_policy).credentials("nobody").verifier.salt);
  CHECK(stand_in.salt != authenticator.credentials("somebody").verifier.salt);
}

TEST_CASE_FIXTURE(Logins, "failures throttle their own address, for one name and then for all") {
  for (int count = 0; count < 59; ++count) authenticator.count_failure("2001:db8::1", "ada");
  CHECK_FALSE(authenticator.throttled("2001:db8::1", "ada"));
  for (int count = 0; count < 60; ++count) authenticator.count_failure("2001:db8::1", "ada");
  CHECK(authenticator.throttled("2001:db8::2", "ada"));
  CHECK_FALSE(authenticator.throttled("2001:db8:0:1::1", "ada"));
  CHECK_FALSE(authenticator.throttled("2001:db8::1", "bob"));

  for (int count = 0; count < 1200; ++count) authenticator.count_failure("192.0.2.1", std::to_string(count));
  CHECK(authenticator.throttled("192.0.2.1", "bob"));
  CHECK_FALSE(authenticator.throttled("192.0.2.2", "bob"));
}

TEST_CASE("a throttle allows a burst, and then a steady rate") {
  Throttle throttle(6);
  const Throttle::Clock::time_point start(1h);
  for (int count = 0; count < 6; ++count) {
    CHECK_FALSE(throttle.exhausted("key", start));
    throttle.count("key", start);
  }
  CHECK(throttle.exhausted("key", start + 9s));
  CHECK_FALSE(throttle.exhausted("key", start + 10s));
  throttle.count("key", start + 10s);
  CHECK(throttle.exhausted("key", start + 19s));
}

TEST_CASE("a throttle forgets a key only after a generation of others") {
  Throttle throttle(1);
  const Throttle::Clock::time_point now(1h);
  throttle.count("key", now);
  for (std::size_t index = 0; index < 2 * Throttle::generation_size; ++index) {
    if (index == Throttle::generation_size) CHECK(throttle.exhausted("key", now));
    throttle.count(std::to_string(index), now);
  }
  CHECK_FALSE(throttle.exhausted("key", now));
}

TEST_CASE("an engine's URL is read as libpq reads it") {
  const auto engine = EngineAddress::from_url("postgres://ada:p%40ss@[::1]:5433/a%20b?sslmode=verify-full");
  CHECK(engine.host == "::1");
  CHECK(engine.port == 5433);
  CHECK(engine.user == "ada");
  CHECK(engine.password == "p@ss");
  CHECK(engine.database == "a b");
  CHECK(engine.sslmode == "verify-full");
  CHECK(EngineAddress::from_url("host=/run/engine user=ada").host == "/run/engine");
}

TEST_CASE("an engine's URL may name several hosts, and copies fail over together") {
  const auto engine =
      EngineAddress::from_url("postgres://ada@one:1,[::2],three:3/d?target_session_attrs=primary");
  CHECK(engine.host_list() == "one,::2,three");
  CHECK(engine.port_list() == "1,5432,3");
  EngineAddress(engine).fail_over(0, 2);
  engine.fail_over(0, 1);  // too late
  CHECK(engine.host_in_use().name == "three");
  CHECK(engine.host_at(3).name == "one");
}

TEST_CASE("an engine's URL is refused if part of it would be ignored") {
  const auto read = [](const std::string& rest) {
    return EngineAddress::from_url("postgres://a:pw@" + rest);
  };
  CHECK_THROWS_WITH(read("h/d?channel_binding=require"), Contains("option channel_binding"));
  CHECK_THROWS_WITH(read("h/d?sslmode=yes"), Contains("sslmode"));
  CHECK_THROWS_WITH(read("h1,h2/d?port=1,2,3"), Contains("3 ports for 2 hosts"));
  CHECK_THROWS_WITH(read("h1,h2/d?target_session_attrs=standby"), Contains("target_session_attrs"));
  CHECK_THROWS_WITH(read("h:70000/d"), Contains("port"));
  CHECK_THROWS_WITH(
      read("[h"), "the engine's URL is not valid; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE");
}

}  // namespace trias::proxy
