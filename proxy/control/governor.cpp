#include "proxy/control/governor.hpp"

#include "proxy/govern/proposal.hpp"

namespace trias::proxy {

Governor::Governor(EngineAddress engine, Store& store, const Secrets& secrets, audit::Log& log,
                   KeyStore& keys)
    : jurisdiction_(std::make_unique<Jurisdiction>(std::move(engine), store, secrets, log, keys)) {}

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

bool Governor::has_entry(const std::string& account) const {
  return jurisdiction_->law()->policy->users.contains(account);
}

void Governor::change_accounts(const std::function<void(Store&)>& change) {
  jurisdiction_->change_accounts(change);
}

}  // namespace trias::proxy
