// Holds the policy in force, and keeps the engine and every session in step with it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "audit/log.hpp"
#include "proxy/control/secrets.hpp"
#include "proxy/control/store.hpp"
#include "proxy/engine/address.hpp"
#include "proxy/govern/conversion_status.hpp"

namespace trias::proxy {

class Auditor;
class Jurisdiction;
class KeyStore;

struct PolicyFile {
  std::string name;  // for messages
  std::string text;
};

struct NeededApproval {
  std::string object;  // "routine public.f(integer)", or "statement at line 12"
  std::string reason;
  std::string digest;
  std::string sql;
  bool approved = false;  // by the planned policy
};

struct PolicyPlan {
  std::vector<std::string> changes;
  std::vector<std::string> notes;           // unclaimed accounts, what routines reveal, unusable indexes
  std::vector<NeededApproval> stored_code;  // apply refuses while any of these is unapproved
  std::vector<NeededApproval> statements;   // of the script, if one was given
  std::int64_t version = 0;                 // after apply, the one in force
};

// Safe to use from any thread. Calls block, so keep them off the threads that serve SQL.
class Governor {
 public:
  Governor(EngineAddress engine, Store& store, const Secrets& secrets, audit::Log& log, KeyStore& keys,
           std::filesystem::path login_sources = {});
  ~Governor();

  // Both throw policy::PolicyError for faults in the file or against the catalog, and EngineError.
  PolicyPlan plan(const PolicyFile& file, const std::string& script);
  PolicyPlan apply(const PolicyFile& file, const std::string& author);

  // Gives the key a new version, or with no name every key of the policy, and returns their names. Throws a
  // policy::Refusal for a name that the policy lacks.
  std::vector<std::string> rotate_keys(const std::string& name);
  // Both that and apply() leave columns to be converted in the background. See Converter.
  ConversionStatus await_conversion();
  void stop_converting();

  std::shared_ptr<const policy::Policy> policy_in_force() const;
  // Whether the policy in force has an entry for this account under `users`.
  bool has_entry(const std::string& account) const;

  // The only way to change accounts while serving. `change` reads and writes the store, under a lock that
  // also keeps the policy still; what it throws passes on. Before this returns, the engine's clearances and
  // data administrators are in step, and sessions that logged in before a claim or a change of role have
  // ended.
  void change_accounts(const std::function<void(Store&)>& change);

  Auditor& auditor();
  Jurisdiction& jurisdiction() { return *jurisdiction_; }

 private:
  std::unique_ptr<Jurisdiction> jurisdiction_;
};

}  // namespace trias::proxy
