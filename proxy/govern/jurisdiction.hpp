// All that the governor and the sessions share.
#pragma once

#include <functional>
#include <map>
#include <shared_mutex>

#include "proxy/audit/auditor.hpp"
#include "proxy/govern/converter.hpp"
#include "proxy/govern/database.hpp"
#include "proxy/govern/maintenance.hpp"
#include "proxy/govern/roster.hpp"
#include "proxy/govern/workers.hpp"

namespace trias::proxy {

// A sealed database stays protected until its columns have been decrypted.
std::shared_ptr<Law> make_law(std::string_view text, std::string_view file,
                              const std::string& default_database,
                              const std::set<std::string>& sealed_databases);

// Safe to use from any thread.
class Jurisdiction : public Foundations {
 public:
  Jurisdiction(EngineAddress address, Store& accounts, const Secrets& root, audit::Log& audit_log,
               KeyStore& column_keys);
  ~Jurisdiction() { engine.on_failover({}); }

  std::shared_ptr<const Law> law() const;
  std::shared_ptr<Database> database(const std::string& name);

  // The rest block.
  // Puts every database that doesn't have it yet under this law.
  void enact(const std::shared_ptr<const Law>& law);
  void enact(const std::shared_ptr<const Rulebook>& rules);
  // Adds the session to the roster, unless its account has changed since the password was checked.
  bool admit(const Account& account, Roster::Entry entry);
  // Ends the sessions of each account that would log in otherwise under `next`. If there is such an account,
  // nobody is admitted until the lock is released, by when `next` must be in force.
  [[nodiscard]] std::unique_lock<std::shared_mutex> change_logins(const policy::Policy& next);
  // See Governor::change_accounts.
  void change_accounts(const std::function<void(Store&)>& change);
  // Once the database has been converted under `converted`.
  void release_if_plain(const std::string& database, const Law& converted);
  // Closes the control role's own connections to it, which would stop it from being dropped or copied.
  void let_go_of(const std::string& database);

  Auditor auditor;
  Maintenance maintenance;
  Roster roster;
  std::filesystem::path login_sources;  // logins.yaml
  std::mutex changing;                  // held by a change of policy or of accounts
  std::mutex changing_rules;

 private:
  void share_ownership(const Account& account, bool shares);

  std::shared_mutex admitting_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Law> law_;
  std::map<std::string, std::shared_ptr<Database>> databases_;

 public:
  // Last, so that they stop before what they use is gone.
  Workers workers;
  Converter converter{*this};
};

}  // namespace trias::proxy
