// Keeps one database's regime in step with its catalog and with the law.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>

#include "policy/catalog/builtins.hpp"
#include "proxy/control/secrets.hpp"
#include "proxy/engine/control_connection.hpp"
#include "proxy/govern/regime.hpp"
#include "proxy/govern/watch_keeper.hpp"
#include "proxy/keys/key_store.hpp"

namespace trias::proxy {

// What every part of the governor needs, and none of them changes.
struct Foundations {
  EngineAddress engine;
  Store& store;
  const Secrets& secrets;
  KeyStore& keys;
  std::shared_ptr<const policy::Builtins> builtins;
};

class Database {
 public:
  using Clock = std::chrono::steady_clock;

  Database(const Foundations& foundations, std::string name, std::shared_ptr<const Law> law,
           std::shared_ptr<const Rulebook> rules);

  // These never block.
  const std::string& name() const { return name_; }
  std::uint64_t serial() const { return serial_.load(std::memory_order_acquire); }
  std::shared_ptr<const Regime> regime() const;
  // Whether it is time to look for changes made directly on the engine. Says so to one caller.
  bool take_turn_to_look(Clock::time_point now);
  void announce(std::int32_t process, const policy::NameSet& names,
                std::shared_ptr<const policy::Catalog> outcome, Flux::Holds holds = Flux::Holds::everyone);

  void adopt_rules(std::shared_ptr<const Rulebook> rules);
  void doubt_watchlist();

  // These block. A failure of the engine ends up in the regime.
  policy::Binding binding(const Law& law) const;
  void refresh();
  // The same, but gives up rather than wait for a lock.
  void look();
  void await_adoption();
  void end_change(std::int32_t process);
  void update_claims();
  // `commit` makes the law's installation permanent, and returns the catalog that it leaves.
  void adopt(std::shared_ptr<const Law> law,
             const std::function<std::shared_ptr<const policy::Catalog>()>& commit);
  void disconnect();
  enum class Urge : std::uint8_t { if_changed, if_doubted, insist };
  // Reads the watchlist again. If that fails, the last one stays only if nothing has changed.
  void watch(Urge urge);

  // What these rules would find. Throws EngineError.
  std::shared_ptr<const policy::Watchlist> try_watching(const std::vector<policy::WatchRule>& rules);

  // Makes trias.run available, in any database. Throws EngineError.
  void prepare_for_sessions();

 private:
  void update(bool patient);
  std::shared_ptr<const policy::Catalog> reconcile(const Law& law);
  std::shared_ptr<const policy::Catalog> read_catalog(const Regime& regime, bool patient);
  void publish(const std::function<void(Regime&)>& change);

  const Foundations& foundations_;
  const std::string name_;
  std::atomic<std::uint64_t> serial_{0};
  std::atomic<Clock::time_point> next_look_;
  mutable std::mutex regime_mutex_;
  std::shared_ptr<const Regime> regime_;

  std::mutex adopting_;  // from before a new law commits until it is published
  std::mutex work_;      // held while the engine is asked
  std::optional<ControlConnection> connection_;
  bool reconciled_ = false;

  std::mutex watching_;
  WatchKeeper keeper_;
};

}  // namespace trias::proxy
