#include "proxy/pool/pool.hpp"

#include <algorithm>
#include <boost/asio/post.hpp>

namespace trias::proxy {
namespace {

// A connection is worth more to a session of its lineage, which may therefore go ahead of a few others.
constexpr int places_looked_ahead = 64;
constexpr int most_times_passed = 16;

constexpr std::chrono::seconds ceiling_lasts{5};

}  // namespace

Pool::Census Pool::census() const {
  const std::lock_guard lock(mutex_);
  const auto is_pinned = [](const Tenant* tenant) { return tenant->tie_ != Tie::none; };
  return {static_cast<int>(holders_.size()), static_cast<int>(std::ranges::count_if(holders_, is_pinned)),
          static_cast<int>(waiters_.size()), handovers_, timeouts_};
}

int Pool::counted() const {
  int total = held_[0];
  for (std::size_t role = 1; role < held_.size(); ++role)
    total += std::max(0, held_[role] - administrators_allowance);
  return total;
}

bool Pool::has_allowance(const Tenant& tenant) {
  return tenant.role_ != policy::AdminRole::none && count(held_, tenant) < administrators_allowance;
}

bool Pool::has_room() {
  if (ceiling_ < size_ && Clock::now() > ceiling_ends_) ceiling_ = size_;
  return counted() < ceiling_;
}

void Pool::seat(Tenant& tenant) {
  tenant.place_ = Tenant::Place::holding;
  tenant.position_ = holders_.insert(holders_.end(), &tenant);
  tenant.tie_ = Tie::none;
  tenant.is_excused_ = true;
  ++seatings_;
  note_use(tenant);
  ++count(held_, tenant);
}

void Pool::remove(Tenant& tenant) {
  const Tenant::Place place = std::exchange(tenant.place_, Tenant::Place::outside);
  if (place == Tenant::Place::outside) return;
  const bool holds = place == Tenant::Place::holding;
  (holds ? holders_ : waiters_).erase(tenant.position_);
  --count(holds ? held_ : waiting_, tenant);
  if (std::exchange(tenant.is_asked_, false)) --asked_;
  tenant.gift_.reset();
}

void Pool::grant(Tenant& tenant) {
  remove(tenant);
  seat(tenant);
  boost::asio::post(tenant.executor_, tenant.on_grant);
}

Pool::Tenant* Pool::next_in_turn() {
  for (std::size_t role = 1; role < held_.size(); ++role) {
    if (waiting_[role] == 0 || held_[role] >= administrators_allowance) continue;
    return *std::ranges::find(waiters_, static_cast<policy::AdminRole>(role), &Tenant::role_);
  }
  return !waiters_.empty() && has_room() ? waiters_.front() : nullptr;
}

Pool::Tenant& Pool::heir(Tenant& next, const Lineage* lineage) {
  if (lineage == nullptr || has_allowance(next) || next.times_passed_ >= most_times_passed) return next;
  int places = places_looked_ahead;
  for (auto each = waiters_.begin(); each != waiters_.end() && places-- > 0; ++each) {
    if ((*each)->lineage_ != lineage) continue;
    ++next.times_passed_;
    return **each;
  }
  return next;
}

// A weak tie holds while those as strong or stronger take up no more than half of the pool.
Tie Pool::breakable() const {
  const auto crowd = [&](Tie least) {
    const auto is_tied = [&](const Tenant* tenant) { return tenant->tie_ >= least; };
    return 2 * std::ranges::count_if(holders_, is_tied) > ceiling_;
  };
  if (!crowd(Tie::process)) return Tie::none;
  return crowd(Tie::sequences) ? Tie::sequences : Tie::process;
}

Pool::Tenant* Pool::longest_idle(Tie breakable) {
  Tenant* found = nullptr;
  std::uint64_t earliest = 0;
  for (Tenant* tenant : holders_) {
    const std::uint64_t since = tenant->last_used_.load(std::memory_order_relaxed);
    if (tenant->is_asked_ || tenant->is_excused_ || tenant->tie_ > breakable) continue;
    const bool helps_nobody = tenant->role_ != policy::AdminRole::none && count(waiting_, *tenant) == 0 &&
                              count(held_, *tenant) <= administrators_allowance;
    if (helps_nobody || (found != nullptr && since >= earliest)) continue;
    found = tenant;
    earliest = since;
  }
  return found;
}

void Pool::balance() {
  while (Tenant* next = next_in_turn()) grant(*next);
  if (asked_ >= waiters_.size()) return;
  for (const Tie tie = breakable(); asked_ < waiters_.size(); ++asked_) {
    Tenant* idle = longest_idle(tie);
    if (idle == nullptr) return;
    idle->is_asked_ = true;
    boost::asio::post(idle->executor_, [ask = idle->on_request, tie] { ask(tie); });
  }
}

void Pool::review() {
  const std::lock_guard lock(mutex_);
  balance();
}

bool Pool::try_enter(Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  if (!has_allowance(tenant) && !(waiters_.empty() && has_room())) return false;
  seat(tenant);
  return true;
}

void Pool::queue(Tenant& tenant, const Lineage* lineage) {
  const std::lock_guard lock(mutex_);
  tenant.place_ = Tenant::Place::waiting;
  tenant.position_ = waiters_.insert(waiters_.end(), &tenant);
  tenant.lineage_ = lineage;
  tenant.times_passed_ = 0;
  ++count(waiting_, tenant);
  balance();
}

bool Pool::collect(Tenant& tenant, Link& gift) {
  const std::lock_guard lock(mutex_);
  if (tenant.gift_) gift = std::move(*tenant.gift_);
  tenant.gift_.reset();
  return tenant.place_ == Tenant::Place::holding;
}

void Pool::give_up(Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  ++timeouts_;
  remove(tenant);
  balance();
}

void Pool::leave(Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  remove(tenant);
  balance();
}

void Pool::leave_overfull(Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  remove(tenant);
  ceiling_ = std::clamp(counted(), 1, size_);
  ceiling_ends_ = Clock::now() + ceiling_lasts;
  balance();
}

void Pool::hand_over(Tenant& tenant, Link link) {
  const std::lock_guard lock(mutex_);
  remove(tenant);
  if (Tenant* next = next_in_turn()) {
    Tenant& chosen = heir(*next, link.lineage.get());
    grant(chosen);
    chosen.gift_ = std::move(link);
    ++handovers_;
  }
  balance();
}

void Pool::decline(Tenant& tenant, Tie tie, bool is_excused) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(tenant.is_asked_, false)) --asked_;
  tenant.tie_ = tie;
  tenant.is_excused_ = is_excused;
  balance();
}

void Pool::reconsider(Tenant& tenant, Tie tie) {
  const std::lock_guard lock(mutex_);
  tenant.tie_ = tie;
  tenant.is_excused_ = false;
  balance();
}

std::shared_ptr<Lineage> Pool::lineage(const std::string& startup) {
  const std::lock_guard lock(mutex_);
  const auto found = lineages_.find(startup);
  return found == lineages_.end() ? nullptr : found->second.lock();
}

std::shared_ptr<Lineage> Pool::lineage(const std::string& startup, const Terms& terms,
                                       const EngineLogin& login) {
  const std::lock_guard lock(mutex_);
  if (lineages_.size() > 2 * lineages_when_swept_) {
    std::erase_if(lineages_, [](const auto& entry) { return entry.second.expired(); });
    lineages_when_swept_ = lineages_.size();
  }
  std::weak_ptr<Lineage>& known = lineages_[startup];
  std::shared_ptr<Lineage> older = known.lock();
  if (older && older->terms == terms) return older;
  auto made = std::make_shared<Lineage>();
  made->terms = terms;
  made->greeting = login.greeting;
  made->parameters = login.parameters;
  made->reads_sequences = older && older->reads_sequences;
  known = made;
  return made;
}

std::shared_ptr<const RoutineNotes> Pool::routines(const std::string& database) {
  const std::lock_guard lock(mutex_);
  return routines_[database];
}

void Pool::note_routines(const std::string& database, std::shared_ptr<const RoutineNotes> notes) {
  const std::lock_guard lock(mutex_);
  routines_[database] = std::move(notes);
}

}  // namespace trias::proxy
