#include "proxy/session/lease.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>

#include "crypto/primitives.hpp"
#include "proxy/session/descriptions.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;
using boost::system::system_error;
using policy::Refusal;
using wire::Task;

// A move costs more than most statements do, so a session that has made one keeps its connection this long.
constexpr auto shortest_turn = 10ms;
// Between inspections of a busy session that was found pinned.
constexpr auto pin_believed = 250ms;
// After an inspection that failed, as a late cancel request or a lock can make it.
constexpr auto failure_believed = 5000ms;

std::int32_t random_number() { return wire::Cursor(crypto::random_bytes(4)).int32(); }

// Above any that Linux gives out, so that it names no process of the engine.
std::int32_t made_up_process() { return (random_number() & INT32_MAX) | 1 << 30; }

Refusal cancelled() { return {"57014", "canceling statement due to user request"}; }

// As opposed to a role's or a database's own limit.
bool is_engine_full(const wire::Report& refusal) {
  return refusal.get('C') == "53300" && refusal.get('R') != "InitializeSessionUserId" &&
         refusal.get('R') != "CheckMyDatabase";
}

}  // namespace

Lease::Lease(Jurisdiction& jurisdiction, Pool& pool, const Visitor& visitor)
    : jurisdiction_(jurisdiction),
      pool_(pool),
      client_(*visitor.channel),
      database_(visitor.parameters.at("database")),
      access_(jurisdiction, pool, visitor),
      tenant_(client_.executor(), visitor.account.role),
      alarm_(client_.executor()),
      changed_(client_.executor()) {}

template <typename Step>
void Lease::spawn(Task<> task, Step then) {
  boost::asio::co_spawn(client_.executor(), std::move(task),
                        [this, owner = owner_.lock(), then](const std::exception_ptr& failure) {
                          then(failure != nullptr);
                          changed_.wake();
                        });
}

Task<> Lease::nap(Clock::time_point until) {
  boost::system::error_code woken;
  alarm_.expires_at(until);
  co_await alarm_.async_wait(
      boost::asio::redirect_error(boost::asio::use_awaitable_t<wire::Executor>(), woken));
}

Task<> Lease::log_in(std::weak_ptr<void> owner) {
  owner_ = std::move(owner);
  tenant_.on_grant = [this, alive = owner_] {
    if (const auto kept = alive.lock()) alarm_.cancel();
  };
  tenant_.on_request = [this, alive = owner_](Tie breakable) {
    if (const auto kept = alive.lock()) on_request(breakable);
  };
  const bool has_entered = pool_.try_enter(tenant_);
  bool has_joined = false;
  if (!has_entered) has_joined = co_await access_.join_lineage();
  if (has_joined) {
    link_.greeting = access_.lineage()->greeting;
    link_.parameters = access_.lineage()->parameters;
  } else {
    try {
      co_await acquire(has_entered);
    } catch (const Refusal& refusal) {
      throw LoginRefused(wire::Report("FATAL", refusal.sqlstate, refusal.what(), refusal.hint));
    }
  }
  key_ = {has_joined ? made_up_process() : link_.key.process, random_number()};
}

void Lease::start(Relay& relay) {
  relay_ = &relay;
  relay.on_rest = [this] { on_rest(); };
  relay.habits.on_sequence_read = [this] { access_.lineage()->reads_sequences = true; };
  undisturbed_until_ = Clock::now() + shortest_turn;
  if (link_.channel) carry_replies();
}

void Lease::carry_replies() {
  state_ = State::held;
  is_carrying_ = relay_->reports_rest = true;
  spawn(relay_->carry_replies(), [this](bool) {
    is_carrying_ = false;
    if (!relay_->is_closed()) return;
    if (!is_ending_) client_.close();
    // A send to an engine that is itself waiting to be read would never end.
    link_.channel->close();
  });
}

// Whatever pinned it may have gone, once it has run anything.
void Lease::on_rest() {
  if (excuse_ || (tie_ == Tie::firm && is_inspected_)) return;
  relay_->reports_rest = false;
  if (tie_ == Tie::firm) tie_ = Tie::none;
  pool_.reconsider(tenant_, tie_);
}

void Lease::on_request(Tie breakable) {
  const Clock::duration left = undisturbed_until_ - Clock::now();
  if (state_ != State::held || is_ending_ || !relay_->is_at_rest()) {
    if (relay_ != nullptr) relay_->reports_rest = true;
    pool_.decline(tenant_, tie_, true);
  } else if (left > 0ms) {
    keep(tie_, left);
  } else {
    state_ = State::yielding;
    spawn(yield(breakable), [this](bool failed) {
      if (!failed) return;
      state_ = State::parked;
      is_ending_ = true;
      client_.close_with(client_.output());
      if (link_.channel) link_.channel->close();
    });
  }
}

void Lease::keep(Tie tie, Clock::duration undisturbed) {
  tie_ = tie;
  relay_->reports_rest = true;
  pool_.decline(tenant_, tie, true);
  if (undisturbed <= 0ms) return;
  excuse_.emplace(client_.executor(), std::chrono::ceil<std::chrono::milliseconds>(undisturbed),
                  [this] { end_excuse(); });
}

void Lease::end_excuse() {
  excuse_.reset();
  if (relay_->is_at_rest()) on_rest();
}

Task<> Lease::inspect() {
  routines_ = pool_.routines(database_);
  if (!routines_) routines_ = std::make_shared<const RoutineNotes>();
  const std::shared_ptr<const RoutineNotes> known = routines_;
  relay_->pause();
  // The relay wakes at the first reply, and leaves it.
  wire::Writer(link_.channel->output(), 'S').bytes({});
  co_await link_.channel->flush();
  while (is_carrying_) co_await changed_.wait();
  for (char type = 0; type != 'Z';) {
    const wire::Message message = co_await link_.channel->read_message(max_message);
    type = message.type();
    if (type != 'Z') client_.output() += message.bytes;
  }
  saved_ = co_await inspect_session(link_, relay_->habits, routines_, client_.output());
  if (routines_ != known) pool_.note_routines(database_, routines_);
  // A library's setting is a custom one on a connection that hasn't loaded the library.
  for (const Setting& setting : saved_.settings) relay_->habits.note_setting(setting.name);
  // A simple query ends the unnamed statement.
  if (const auto unnamed = relay_->statements.find("", relay_->batch())) unnamed->is_lost = true;
  is_inspected_ = saved_.failure.empty();
  if (is_inspected_ || std::exchange(has_warned_, true)) co_return;
  spdlog::warn("a session keeps its connection for now, since reading its state failed with SQLSTATE {}",
               saved_.failure);
}

Tie Lease::tie() const {
  const Habits& habits = relay_->habits;
  Lineage& lineage = *access_.lineage();
  if (habits.reads_sequences) lineage.reads_sequences = true;
  const auto is_unknown = [&](const auto& entry) {
    // A routine prepared it.
    return entry.first != own_name && relay_->statements.find(entry.first, relay_->batch()) == nullptr;
  };
  bool would_be_misread = false;
  relay_->statements.for_each([&](const std::string&, const Statement& statement) {
    would_be_misread = would_be_misread || statement.text.contains('\\');
  });
  if (!saved_.is_movable || habits.is_untraceable(*routines_) ||
      (would_be_misread && habits.changes_lexing) || std::ranges::any_of(saved_.statements, is_unknown))
    return Tie::firm;
  if (saved_.has_sequence_values || habits.sets_sequences)
    return lineage.reads_sequences ? Tie::firm : Tie::sequences;
  return habits.reads_process ? Tie::process : Tie::none;
}

// Each is prepared again when it is next used.
void Lease::lose_statements() {
  std::vector<std::string> deallocated;  // by a routine
  relay_->statements.for_each([&](const std::string& name, Statement& statement) {
    if (std::exchange(statement.is_lost, true)) return;
    if (const auto found = saved_.statements.find(name); found != saved_.statements.end()) {
      fix_parameter_types(statement, found->second);
    } else {
      deallocated.push_back(name);
    }
  });
  for (const std::string& name : deallocated) relay_->statements.confirm(name, nullptr);
  saved_.statements.clear();
  relay_->has_moved = true;
}

Task<> Lease::yield(Tie breakable) {
  co_await inspect();
  const Tie found = tie();
  const bool has_news = !client_.output().empty();
  if (found > breakable || is_ending_ || has_news || !jurisdiction_.roster.move(key_, {})) {
    auto undisturbed = found > breakable ? 0ms : shortest_turn;
    if (found == Tie::firm) undisturbed = saved_.failure.empty() ? pin_believed : failure_believed;
    keep(found, undisturbed);
    carry_replies();
    co_return;
  }
  lose_statements();
  Link given = std::exchange(link_, Link());
  link_.parameters = given.parameters;
  given.custom_settings.insert(saved_.custom_settings.begin(), saved_.custom_settings.end());
  if (saved_.has_temporary_schema) given.lineage = nullptr;
  given.channel->detach();
  state_ = State::parked;
  tie_ = Tie::none;
  excuse_.reset();
  pool_.hand_over(tenant_, std::move(given));
}

Task<> Lease::await_turn(Clock::time_point deadline, Link& gift) {
  pool_.queue(tenant_, access_.lineage().get());
  while (!pool_.collect(tenant_, gift)) {
    if (is_cancelled_ || is_ending_) {
      pool_.leave(tenant_);
      throw cancelled();
    }
    if (Clock::now() >= deadline) {
      pool_.give_up(tenant_);
      throw Refusal("53300",
                    fmt::format("no connection to the engine came free within {} seconds: the pool has {}, "
                                "and they are in transactions or pinned to their sessions",
                                pool_.patience().count(), pool_.size()),
                    "Try again, end idle transactions, or raise limits.engine_connections.");
    }
    const Clock::time_point until = std::min(deadline, Clock::now() + 1s);
    co_await nap(until);
    if (Clock::now() >= until) pool_.review();  // the engine may have room again
  }
}

// Closes a connection that this session could tell from one of its own.
Task<bool> Lease::take_over(Link gift) {
  if (!gift.channel) co_return false;
  try {
    gift.channel->attach(client_.executor());
    if (gift.lineage && gift.lineage == access_.lineage() && gift.key.turn == jurisdiction_.engine.turn() &&
        std::ranges::includes(saved_.custom_settings, gift.custom_settings)) {
      const std::optional<wire::Report> error = co_await restore_session(gift, saved_, true);
      if (!error) link_ = std::move(gift);
    }
  } catch (const system_error&) {  // the engine has ended it
  }
  if (link_.channel) co_return true;
  co_await close_link(std::move(gift));  // NOLINT(bugprone-use-after-move): only if it wasn't moved
  co_return false;
}

// Gives whether the connection is a new one. Throws a Refusal if it may be tried again, or else LoginRefused.
Task<bool> Lease::acquire(bool has_entered) {
  const Clock::time_point deadline = Clock::now() + pool_.patience();
  for (;; has_entered = false) {
    Link gift;
    if (!has_entered) co_await await_turn(deadline, gift);
    const bool is_reused = co_await take_over(std::move(gift));
    if (is_reused) co_return false;
    try {
      link_ = co_await access_.connect();
      co_return true;
    } catch (const LoginRefused& refused) {
      const bool is_full = is_engine_full(refused.report);
      is_full ? pool_.leave_overfull(tenant_) : pool_.leave(tenant_);
      if (refused.report.get('C') != "53300") throw;
      if (!is_full || Clock::now() >= deadline) throw Refusal("53300", refused.what());
    }
    co_await nap(Clock::now() + 100ms);
  }
}

// The engine's configuration, or the role's defaults, may have changed since the session logged in.
void Lease::report_changes(const std::map<std::string, std::string>& told) {
  for (const auto& [name, value] : link_.parameters) {
    if (const auto known = told.find(name); known != told.end() && known->second == value) continue;
    wire::Writer(client_.output(), 'S').string(name).string(value);
    relay_->on_parameter(name, value);
  }
}

Task<> Lease::settle() {
  while (state_ == State::yielding) co_await changed_.wait();
}

Task<> Lease::move_in() {
  const std::map<std::string, std::string> told = link_.parameters;
  const bool is_new = co_await acquire(false);
  std::optional<wire::Report> error;
  if (is_new) error = co_await restore_session(link_, saved_, false);
  if (error) {
    throw EngineError(std::string(error->get('C')),
                      fmt::format("this session's settings can't be restored: {}", error->get('M')));
  }
  if (!jurisdiction_.roster.move(key_, link_.key)) throw system_error(boost::asio::error::connection_aborted);
  report_changes(told);
  undisturbed_until_ = Clock::now() + shortest_turn;
  carry_replies();
}

Task<std::optional<Refusal>> Lease::regain() {
  is_cancelled_ = false;
  co_await settle();
  if (is_ending_) throw system_error(boost::asio::error::connection_aborted);
  std::optional<Refusal> refusal;
  try {
    if (!is_held()) co_await move_in();
    stir();
    if (is_cancelled_) refusal = cancelled();
  } catch (const Refusal& failure) {
    refusal = failure;
  } catch (const LoginRefused& refused) {
    throw EngineError(std::string(refused.report.get('C')), refused.what());
  }
  co_return refusal;
}

void Lease::interrupt(Interruption interruption) {
  is_cancelled_ = true;
  alarm_.cancel();
  if (interruption == Interruption::cancel) return;
  is_ending_ = true;
  std::string last_words;
  wire::Report("FATAL", "57P01", "terminating connection due to administrator command")
      .write(last_words, 'E');
  const bool can_explain = relay_ != nullptr && client_.output().empty() && relay_->is_between_messages();
  client_.close_with(can_explain ? last_words : "");
  if (link_.channel) link_.channel->close();
}

Task<bool> Lease::stop_lending() {
  is_ending_ = true;
  co_await settle();
  co_return is_held();
}

Task<> Lease::await_end_of_replies() {
  while (is_carrying_) co_await changed_.wait();
}

}  // namespace trias::proxy
