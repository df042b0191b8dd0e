// `trias recover`
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "proxy/backup/recovery_key.hpp"
#include "proxy/cli/master_secret.hpp"
#include "proxy/cli/operation_commands.hpp"
#include "proxy/cli/server.hpp"
#include "proxy/control/authenticator.hpp"

namespace trias::proxy {
namespace {

// Root would leave files in it that the server couldn't read.
void check_is_owner(const ServerFolder& folder) {
  struct stat facts{};
  storage::checked(stat(folder.store().c_str(), &facts), "can't examine " + folder.store().string());
  if (facts.st_uid == geteuid()) return;
  throw std::runtime_error(fmt::format("{} is another user's: run this as its owner, with sudo -u '#{}'",
                                       folder.path.string(), facts.st_uid));
}

Account administrator_named(const std::string& name, const Store& store) {
  std::vector<std::string> names;
  for (Account& account : store.accounts()) {
    if (account.role == policy::AdminRole::none) continue;
    if (account.name == name) return std::move(account);
    names.push_back(account.name);
  }
  throw std::runtime_error(fmt::format("name one of the administrators with -U: {}", fmt::join(names, ", ")));
}

}  // namespace

void recover(const ServerFolder& folder, const std::string& name) {
  const Settings settings = folder.read_settings();
  check_is_owner(folder);
  const auto lock = folder.lock();
  Store store(folder.store());
  Account account = administrator_named(name, store);
  const char* given = std::getenv("TRIAS_NEW_PASSWORD");
  const std::string password = given != nullptr ? given : generate_password();
  account.verifier = verifier_for_new_password(password);
  const bool is_permitted = RecoveryCheck::read(folder.recovery_check()).matches(recovery_key().view());

  const StopSignals signals;
  audit::Log log(folder.audit(), audit_seed(Secrets(folder.root_key())), audit::Start::resume,
                 settings.audit);
  const std::string objects = name + '\0';
  const std::uint64_t sequence =
      log.begin({.client = "host", .action = "recover", .objects = objects, .statement = "trias recover"},
                audit::Room::reserve);
  log.sync();
  if (!is_permitted) {
    log.finish(sequence, {.outcome = audit::Outcome::denied, .reason = "wrong recovery key"});
    throw std::runtime_error("this is not the server's recovery key; the attempt is in the audit log");
  }
  store.put_account(account);
  log.finish(sequence, {.outcome = audit::Outcome::ok});
  print(given != nullptr
            ? fmt::format("The password of {} is now the one in TRIAS_NEW_PASSWORD.\n", visible(name))
            : fmt::format("The new password of {}, shown only this once: {}\n", visible(name), password));
}

}  // namespace trias::proxy
