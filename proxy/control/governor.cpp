#include "proxy/control/governor.hpp"

#include "policy/refusal.hpp"
#include "proxy/govern/proposal.hpp"
#include "proxy/keys/key_store.hpp"

namespace trias::proxy {

Governor::Governor(EngineAddress engine, Store& store, const Secrets& secrets, audit::Log& log,
                   KeyStore& keys, std::filesystem::path login_sources)
    : jurisdiction_(std::make_unique<Jurisdiction>(std::move(engine), store, secrets, log, keys)) {
  jurisdiction_->login_sources = std::move(login_sources);
}

Governor::~Governor() = default;

PolicyPlan Governor::plan(const PolicyFile& file, const std::string& script) {
  return Proposal(*jurisdiction_, file, /*locks=*/false).plan(script);
}

PolicyPlan Governor::apply(const PolicyFile& file, const std::string& author) {
  const std::lock_guard lock(jurisdiction_->changing);
  try {
    Proposal proposal(*jurisdiction_, file, /*locks=*/true);
    PolicyPlan plan = proposal.plan({});
    plan.version = proposal.apply(author);
    return plan;
  } catch (const EngineError& error) {
    if (error.sqlstate != "55P03") throw;
    throw EngineError(error.sqlstate,
                      "an open transaction is changing the schema, or using a table whose row labels would "
                      "change: try again when it has ended");
  }
}

std::vector<std::string> Governor::rotate_keys(const std::string& name) {
  const std::lock_guard lock(jurisdiction_->changing);
  std::set<std::string> in_use;
  for (const policy::TableRule& table : jurisdiction_->law()->policy->tables) {
    for (const policy::ColumnRule& column : table.columns) {
      if (column.encrypt && !jurisdiction_->keys.versions(column.encrypt->key).empty())
        in_use.insert(column.encrypt->key);
    }
  }
  std::vector<std::string> names(in_use.begin(), in_use.end());
  if (!name.empty() && !in_use.contains(name)) {
    const std::string near = policy::suggest(name, names);
    throw policy::Refusal("42704", "no column of the policy in force is sealed under the key " + name,
                          near.empty() ? "`trias keys list` shows the names." : near);
  }
  if (!name.empty()) names = {name};
  for (const std::string& each : names) jurisdiction_->keys.add_version(each);
  jurisdiction_->converter.wake();
  return names;
}

ConversionStatus Governor::await_conversion() { return jurisdiction_->converter.await_status(); }

void Governor::stop_converting() { jurisdiction_->converter.stop(); }

Auditor& Governor::auditor() { return jurisdiction_->auditor; }

std::shared_ptr<const policy::Policy> Governor::policy_in_force() const {
  return jurisdiction_->law()->policy;
}

bool Governor::has_entry(const std::string& account) const {
  return jurisdiction_->law()->policy->users.contains(account);
}

void Governor::change_accounts(const std::function<void(Store&)>& change) {
  jurisdiction_->change_accounts(change);
}

}  // namespace trias::proxy
