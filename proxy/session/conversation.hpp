// The client's messages, after login.
#pragma once

#include "proxy/session/lease.hpp"
#include "proxy/session/runner.hpp"

namespace trias::proxy {

class Conversation {
 public:
  Conversation(wire::Channel& client, const Seat& seat, Lease& lease, bool may_have_end_user);

  // Until the client says goodbye, or either connection fails.
  wire::Task<> hold();
  // Finishes, in the store and the regime, what the session had under way.
  wire::Task<> wind_up();

 private:
  using StatementPointer = std::shared_ptr<Statement>;

  wire::Task<bool> regain_engine();
  wire::Task<> refuse_without_engine(policy::Refusal refusal);
  wire::Task<> on_message(wire::Message message);
  ExecutionPointer execution_of(StatementPointer statement) const;
  ExecutionPointer made_up(std::string action, std::optional<policy::Refusal> refusal) const;
  wire::Task<> end_batch();

  // conversation_extended.cpp
  wire::Task<> on_parse(wire::Message message);
  wire::Task<> on_bind(wire::Message message);
  wire::Task<> on_describe(wire::Message message);
  wire::Task<> on_execute(wire::Message message);
  void on_close(wire::Message message);
  void send_parse(const std::string& name, const StatementPointer& statement, Request::Reply reply);
  void send_bind(std::string portal, const ExecutionPointer& execution, Request::Reply reply);
  wire::Task<> execute(ExecutionPointer execution, std::string_view message, bool owes_sync);
  wire::Task<> check_name(std::string_view name);

  // conversation_simple.cpp
  wire::Task<> on_query(wire::Message message);
  wire::Task<> on_function_call(wire::Message message);
  wire::Task<bool> send_whole(std::string_view text, wire::Message message);
  wire::Task<> send_one(ExecutionPointer execution);
  wire::Task<> run_in_steps(const std::string& text);
  wire::Task<ExecutionPointer> decide_step(std::string_view source, Statement::Position position,
                                           bool standard_strings);
  wire::Task<> run_step(ExecutionPointer execution, bool owes_sync);
  wire::Task<> end_query();

  wire::Channel& client_;
  const Seat& seat_;
  Relay& relay_;
  Lease& lease_;
  SchemaWork schema_;
  WatchWork watch_;
  Planner planner_;
  Runner runner_;
  std::uint64_t reads_ = 0;
};

}  // namespace trias::proxy
