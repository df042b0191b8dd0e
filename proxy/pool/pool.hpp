// Decides which sessions have a connection to the engine. A session keeps its own until another is waiting,
// and tells the pool that it is idle only once it has been asked. So with connections to spare, a statement
// takes no lock, reads no clock and writes nothing that another thread is reading.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "policy/model/subject.hpp"
#include "proxy/pool/link.hpp"

namespace trias::proxy {

struct RoutineNotes;

// The connections of each administrators' role that don't count against the pool's size.
inline constexpr int administrators_allowance = 2;
inline constexpr int connections_beside_pool = 3 * administrators_allowance;

// Safe to use from any thread.
class Pool {
 public:
  using Clock = std::chrono::steady_clock;

  // One session. It must leave() before it is destroyed.
  class Tenant {
   public:
    // Both calls are posted to the executor, and may come after the tenant has left. A request says which
    // ties it is to break, and must be answered by hand_over(), decline() or leave().
    Tenant(wire::Executor executor, policy::AdminRole role) : executor_(std::move(executor)), role_(role) {}
    std::function<void()> on_grant;
    std::function<void(Tie)> on_request;

   private:
    friend class Pool;
    enum class Place : std::uint8_t { outside, waiting, holding };

    const wire::Executor executor_;
    const policy::AdminRole role_;
    std::atomic<std::uint64_t> last_used_ = 0;  // in seatings
    Place place_ = Place::outside;
    std::list<Tenant*>::iterator position_;
    const Lineage* lineage_ = nullptr;
    std::optional<Link> gift_;
    int times_passed_ = 0;
    Tie tie_ = Tie::none;
    bool is_asked_ = false;
    bool is_excused_ = false;
  };

  struct Census {
    int connections = 0;
    int pinned = 0;
    int waiting = 0;
    std::int64_t handovers = 0;
    std::int64_t timeouts = 0;
  };

  Pool(int size, std::chrono::seconds patience) : size_(size), patience_(patience), ceiling_(size) {}
  int size() const { return size_; }
  std::chrono::seconds patience() const { return patience_; }
  Census census() const;

  // Whether the tenant may open a connection at once.
  bool try_enter(Tenant& tenant);
  void queue(Tenant& tenant, const Lineage* lineage);
  // Whether its turn has come. It then takes over `gift`, if that has a channel, or else opens a connection.
  bool collect(Tenant& tenant, Link& gift);
  void give_up(Tenant& tenant);
  void leave(Tenant& tenant);
  // The engine had no room for this tenant's connection, so the pool stays smaller for a while.
  void leave_overfull(Tenant& tenant);

  void note_use(Tenant& tenant) const {
    tenant.last_used_.store(seatings_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  }
  void hand_over(Tenant& tenant, Link link);
  // While it is excused, it gets no requests. So it is from when it is seated, until reconsider().
  void decline(Tenant& tenant, Tie tie, bool is_excused);
  void reconsider(Tenant& tenant, Tie tie);
  void review();

  // Null if no session has logged in with these start-up parameters.
  std::shared_ptr<Lineage> lineage(const std::string& startup);
  // That one if its terms are these, or else a new one in its place.
  std::shared_ptr<Lineage> lineage(const std::string& startup, const Terms& terms, const EngineLogin& login);

  std::shared_ptr<const RoutineNotes> routines(const std::string& database);
  void note_routines(const std::string& database, std::shared_ptr<const RoutineNotes> notes);

 private:
  using ByRole = std::array<int, 4>;

  int& count(ByRole& counts, const Tenant& tenant) { return counts[std::to_underlying(tenant.role_)]; }
  int counted() const;
  bool has_allowance(const Tenant& tenant);
  bool has_room();
  void seat(Tenant& tenant);
  void remove(Tenant& tenant);
  void grant(Tenant& tenant);
  Tenant* next_in_turn();
  Tenant& heir(Tenant& next, const Lineage* lineage);
  Tie breakable() const;
  Tenant* longest_idle(Tie breakable);
  void balance();

  const int size_;
  const std::chrono::seconds patience_;
  alignas(64) std::atomic<std::uint64_t> seatings_ = 0;  // all the time that is needed to tell who is idlest

  alignas(64) mutable std::mutex mutex_;
  std::list<Tenant*> holders_;
  std::list<Tenant*> waiters_;
  ByRole held_{};
  ByRole waiting_{};
  std::size_t asked_ = 0;
  int ceiling_;
  Clock::time_point ceiling_ends_;
  std::int64_t handovers_ = 0;
  std::int64_t timeouts_ = 0;

  std::map<std::string, std::weak_ptr<Lineage>> lineages_;
  std::size_t lineages_when_swept_ = 0;
  std::map<std::string, std::shared_ptr<const RoutineNotes>> routines_;
};

}  // namespace trias::proxy
