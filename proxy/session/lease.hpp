// A session's hold on a connection to the engine: it gives the connection up when the pool asks and nothing
// ties it there, and gets another when its client next needs one.
#pragma once

#include "proxy/pool/session_state.hpp"
#include "proxy/session/engine_access.hpp"
#include "proxy/session/relay.hpp"
#include "proxy/wire/deadline.hpp"

namespace trias::proxy {

class Lease {
 public:
  Lease(Jurisdiction& jurisdiction, Pool& pool, const Visitor& visitor);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { pool_.leave(tenant_); }

  // `owner` is kept alive while anything runs in the background. Throws LoginRefused.
  wire::Task<> log_in(std::weak_ptr<void> owner);
  Link& link() { return link_; }
  // The client's key for cancelling, which stays the same wherever the session moves.
  CancelKey key() const { return key_; }
  void start(Relay& relay);

  // Whether the relay may be used.
  bool is_held() const { return state_ == State::held; }
  void stir() {
    is_inspected_ = false;
    pool_.note_use(tenant_);
  }
  // Waits to learn whether a connection that the pool has asked for is kept.
  wire::Task<> settle();
  // Gives the error for the client's statement, if it was cancelled or no connection can be had just now.
  // Throws if the session can't go on.
  wire::Task<std::optional<policy::Refusal>> regain();
  void interrupt(Interruption interruption);

  // From now on the connection stays. Gives whether there is one.
  wire::Task<bool> stop_lending();
  wire::Task<> await_end_of_replies();

 private:
  enum class State : std::uint8_t { parked, held, yielding };
  using Clock = Pool::Clock;

  template <typename Step>
  void spawn(wire::Task<> task, Step then);
  wire::Task<> nap(Clock::time_point until);
  void carry_replies();
  void on_rest();

  void on_request(Tie breakable);
  void keep(Tie tie, Clock::duration undisturbed);
  void end_excuse();
  wire::Task<> yield(Tie breakable);
  wire::Task<> inspect();
  Tie tie() const;
  void lose_statements();

  wire::Task<> await_turn(Clock::time_point deadline, Link& gift);
  wire::Task<bool> take_over(Link gift);
  wire::Task<bool> acquire(bool has_entered);
  wire::Task<> move_in();
  void report_changes(const std::map<std::string, std::string>& told);

  Jurisdiction& jurisdiction_;
  Pool& pool_;
  wire::Channel& client_;
  const std::string database_;
  EngineAccess access_;
  Pool::Tenant tenant_;
  std::weak_ptr<void> owner_;
  Relay* relay_ = nullptr;
  Link link_;  // without a channel while parked, when its parameters are those that the client was told
  CancelKey key_;

  State state_ = State::parked;
  SessionState saved_;
  std::shared_ptr<const RoutineNotes> routines_;
  Tie tie_ = Tie::none;
  Clock::time_point undisturbed_until_;
  std::optional<wire::Deadline> excuse_;
  wire::Timer alarm_;
  wire::Signal changed_;
  bool is_inspected_ = false;  // and idle since
  bool has_warned_ = false;
  bool is_carrying_ = false;
  bool is_cancelled_ = false;
  bool is_ending_ = false;
};

}  // namespace trias::proxy
