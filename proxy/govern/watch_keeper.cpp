#include "proxy/govern/watch_keeper.hpp"

#include "policy/watch/triggers.hpp"
#include "proxy/govern/enforcement.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

// While this waits for a table, so does everyone who comes after it.
std::string settings(bool patient) {
  return std::string("SET LOCAL jit = off; SET LOCAL lock_timeout = ") + (patient ? "'1s';" : "'30ms';");
}

}  // namespace

ControlConnection& WatchKeeper::connection() {
  if (connection_ && connection_->healthy()) return *connection_;
  ControlConnection fresh(engine_, database_);
  if (fresh.run("SELECT to_regnamespace('trias_private') IS NULL").at(0).at(0) == "t")
    Enforcement(fresh, secrets_).commit();
  return connection_.emplace(std::move(fresh));
}

bool WatchKeeper::is_current(const policy::Watchlist& list, const Rules& rules) {
  if (retry_at_ && Clock::now() > *retry_at_) return false;
  return connection().run(policy::watch_fingerprint_query(rules)).at(0).at(0) == list.fingerprint;
}

WatchKeeper::ListPointer WatchKeeper::read(const Rules& rules, const policy::Catalog* catalog, bool patient) {
  const auto find_fault = [&](const std::string& check) -> std::string {
    try {
      connection().run("PREPARE condition AS " + check + "; DEALLOCATE condition");
      return {};
    } catch (const EngineError& error) {
      if (!error.sqlstate.starts_with("42") && !error.sqlstate.starts_with("22")) throw;
      return std::string("its condition is faulty: ") + error.what();
    }
  };
  return policy::bind_watchlist(
      {rules, catalog, find_fault},
      connection().run(settings(patient) + policy::watchlist_query(rules)).at(0).at(0));
}

WatchKeeper::ListPointer WatchKeeper::install(const Rules& rules, const policy::Catalog* catalog,
                                              bool patient) {
  retry_at_ = Clock::now() + 2s;
  ListPointer list = read(rules, catalog, patient);
  policy::NameSet installed;
  for (const auto& row : connection().run(std::string(policy::installed_triggers_query())))
    installed.insert(row.at(0));
  if (const std::string script = policy::watch_triggers_script(*list, installed); !script.empty()) {
    try {
      connection().run(settings(patient).append(policy::schema_lock_script()) + script);
    } catch (const EngineError&) {
      return list;
    }
    list = read(rules, catalog, patient);
  }
  retry_at_.reset();
  return list;
}

}  // namespace trias::proxy
