// Runs a statement by its route, and keeps prepared statements true to the policy.
#pragma once

#include "proxy/session/account_work.hpp"
#include "proxy/session/planner.hpp"
#include "proxy/session/rule_work.hpp"

namespace trias::proxy {

class Runner {
 public:
  Runner(const Seat& seat, Planner& planner, SchemaWork& schema, WatchWork& watch)
      : seat_(seat),
        relay_(seat.relay),
        planner_(planner),
        schema_(schema),
        watch_(watch),
        accounts_(seat),
        rules_(seat) {}

  // Waits, if need be, to learn what the name means.
  template <typename Value>
  wire::Task<std::shared_ptr<Value>> find(const Ledger<Value>& ledger, std::string name) {
    if (ledger.is_in_doubt(name, relay_.batch(), relay_.finished_batch())) co_await relay_.drain();
    co_return ledger.find(name, relay_.batch());
  }
  // Decides on a prepared statement again, and prepares it again if that changes it. Gives its refusal, if
  // any.
  wire::Task<std::optional<policy::Refusal>> renew(std::string name, std::shared_ptr<Statement> statement);

  // If a move has lost the statement of this name, puts an empty one in its place, so that the name is taken.
  wire::Task<> hold_name(std::string name);

  // Whether check() has anything to do.
  bool needs_check(const policy::Plan& plan) const;
  // What can be decided only when the statement is about to run. May set the execution's refusal.
  wire::Task<> check(ExecutionPointer execution);
  // Notes that it has been sent.
  void note_sent(const ExecutionPointer& execution);

  // `message` is the Execute message, which must be the caller's own copy. For any route but forward.
  wire::Task<> run(ExecutionPointer execution, std::string message, bool owes_sync);

  // For one whose results the proxy opens. It is waited for, so that a damaged value can fail its
  // transaction.
  wire::Task<> run_opening(ExecutionPointer execution, std::string_view message);

  // For a plan that copies a whole table. With row_security off, the engine would refuse it.
  wire::Task<> run_whole_copy(ExecutionPointer execution, std::string message);

  // Whether something must be done when the transaction ends, before the client is told.
  bool has_epilogue() const { return must_not_be_prepared() || watch_.is_open(); }
  wire::Task<> epilogue();

 private:
  bool must_not_be_prepared() const {
    return schema_.is_open() || accounts_.is_pending() || rules_.is_pending();
  }
  wire::Task<> prepare_again(const std::string& name, std::shared_ptr<Statement> statement);
  wire::Task<> bring_back_statements(ExecutionPointer execution);
  wire::Task<> check_execute(ExecutionPointer execution);
  wire::Task<> run_held(ExecutionPointer execution, const std::string& message);
  wire::Task<> run_elevated(ExecutionPointer execution, const std::string& message, std::string preparation);
  wire::Task<> run_checked(ExecutionPointer execution, const std::string& message);
  wire::Task<> run_copy(ExecutionPointer execution, const std::string& message, bool owes_sync);
  // Until the transaction ends. Gives whether it was off.
  wire::Task<bool> turn_on_row_security(ExecutionPointer execution);
  wire::Task<> turn_off_row_security(ExecutionPointer execution);

  const Seat& seat_;
  Relay& relay_;
  Planner& planner_;
  SchemaWork& schema_;
  WatchWork& watch_;
  AccountWork accounts_;
  RuleWork rules_;
};

policy::Refusal outlawed_cursor();

}  // namespace trias::proxy
