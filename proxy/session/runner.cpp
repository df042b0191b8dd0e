#include "proxy/session/runner.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/predicate.hpp>

#include <thread>

#include "policy/install/install.hpp"
#include "policy/install/slots.hpp"
#include "policy/sql/syntax.hpp"
#include "proxy/session/descriptions.hpp"

namespace trias::proxy {

using policy::Effect;
using policy::Refusal;
using policy::Route;
using wire::Task;
using wire::Writer;
using Kind = Request::Kind;
using Reply = Request::Reply;

namespace {

bool drops_another_database(const Jurisdiction& jurisdiction, const policy::Plan& plan) {
  return plan.action == "drop database" && plan.database != jurisdiction.engine.database;
}

void leave_database(Jurisdiction& jurisdiction, const policy::Plan& plan) {
  using namespace std::chrono_literals;
  const bool waits = drops_another_database(jurisdiction, plan);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (;; std::this_thread::sleep_for(20ms)) {
    jurisdiction.let_go_of(plan.database);
    if (!waits || !Absence::is_visited(plan.database) || std::chrono::steady_clock::now() > deadline) return;
  }
}

// Or changes how their text would be read.
bool looks_at_all_statements(const policy::Plan& plan) {
  return plan.names.contains("pg_prepared_statements") || plan.names.contains("standard_conforming_strings");
}

bool may_use_statements(const policy::Plan& plan) {
  return plan.effect == Effect::prepare || plan.effect == Effect::deallocate ||
         looks_at_all_statements(plan) || policy::is_one_of(plan.action, {"explain", "create table", "do"});
}

}  // namespace

Refusal outlawed_cursor() {
  return {"40001", "the policy has changed since this cursor was opened", "Open it again."};
}

Task<std::optional<Refusal>> Runner::renew(std::string name, std::shared_ptr<Statement> statement) {
  while (!statement->is_outdated && (statement->is_lost || !planner_.is_current(statement->decision))) {
    if (!Planner::is_plain(statement->text)) co_await planner_.settle_settings();
    Statement fresh{statement->text};
    fresh.decision = co_await planner_.decide(fresh.text);
    if (fresh.plan().refusal) co_return fresh.plan().refusal;
    // While nothing was protected, a routine could have put another statement under the name.
    statement->is_lost = statement->is_lost || fresh.outgoing() != statement->outgoing() ||
                         fresh.decision.generation != statement->decision.generation;
    statement->decision = std::move(fresh.decision);
    if (!statement->is_lost) break;
    co_await prepare_again(name, statement);
  }
  std::optional<Refusal> refusal;
  if (statement->is_outdated) refusal.emplace("0A000", "cached plan must not change result type");
  co_return refusal;
}

Task<> Runner::prepare_again(const std::string& name, std::shared_ptr<Statement> statement) {
  const bool was_empty = relay_.is_batch_empty();
  const auto execution = std::make_shared<Execution>(seat_.witness, statement);
  relay_.forget_statement(name);
  if (statement->came_by_sql) {
    co_await relay_.ask(std::string(statement->outgoing()), execution);
  } else {
    Writer(relay_.out(), 'P')
        .string(name)
        .string(statement->outgoing())
        .bytes(engine_parameter_types(*statement));
    relay_.expect({Kind::parse, Reply::internal, execution, std::string(own_name)});
  }
  Writer(relay_.out(), 'D').byte('S').string(name);
  relay_.expect({Kind::describe, Reply::internal, execution});
  co_await relay_.drain();
  statement->is_lost = false;
  statement->is_outdated = !statement->columns.empty() && statement->columns != relay_.described_columns();
  if (was_empty) relay_.sync(Reply::internal);
}

Task<> Runner::hold_name(std::string name) {
  const std::shared_ptr<Statement> statement = co_await find(relay_.statements, name);
  if (!statement || !statement->is_lost) co_return;
  relay_.forget_statement(name);
  Writer(relay_.out(), 'P').string(name).string("").int16(0);
  relay_.expect({Kind::parse, Reply::internal, nullptr, name});
}

Task<> Runner::bring_back_statements(ExecutionPointer execution) {
  const policy::Plan& plan = execution->plan();
  const std::uint64_t serial = seat_.database.serial();
  if (plan.effect == Effect::prepare || plan.effect == Effect::deallocate) {
    if (!plan.handle.empty()) co_await hold_name(plan.handle);
    co_return;
  }
  const std::string& text = execution->statement->text;
  std::vector<std::string> wanted;
  relay_.statements.for_each([&](const std::string& name, const Statement& statement) {
    if (name.empty() || !statement.is_lost) return;
    if (looks_at_all_statements(plan) || (boost::icontains(text, "execute") && boost::icontains(text, name)))
      wanted.push_back(name);
  });
  for (const std::string& name : wanted) {
    const std::shared_ptr<Statement> statement = co_await find(relay_.statements, name);
    if (statement) co_await renew(name, statement);
  }
  // It wasn't queued meanwhile, so a change would not have waited for it.
  if (!wanted.empty() && seat_.database.serial() != serial)
    execution->refusal.emplace("40001", "the schema or the policy has changed since this statement was sent",
                               "Send it again.");
}

bool Runner::needs_check(const policy::Plan& plan) const {
  return plan.effect == Effect::execute || plan.effect == Effect::fetch || plan.effect == Effect::two_phase ||
         !plan.database.empty() || (relay_.has_moved && may_use_statements(plan));
}

Task<> Runner::check(ExecutionPointer execution) {
  const policy::Plan& plan = execution->plan();
  if (relay_.has_moved && plan.effect != Effect::execute && may_use_statements(plan))
    co_await bring_back_statements(execution);
  if (plan.effect == Effect::execute) {
    co_await check_execute(execution);
  } else if (plan.effect == Effect::fetch) {
    const ExecutionPointer portal = co_await find(relay_.portals, plan.handle);
    if (portal) execution->subject = portal->subject;
    execution->origin = portal;
    if (portal && planner_.is_outlawed(*portal)) execution->refusal = outlawed_cursor();
    if (planner_.doubts_style(execution->subject->plan())) co_await planner_.learn_style();
  } else if (plan.effect == Effect::two_phase && must_not_be_prepared()) {
    execution->refusal = policy::unsupported(
        "a transaction that has changed accounts, audit rules or a protected database's schema can't be "
        "prepared",
        "Commit it.");
  } else if (!plan.database.empty()) {
    if (drops_another_database(seat_.jurisdiction, plan) && plan.names.contains("force") &&
        seat_.account.role == policy::AdminRole::data)
      execution->absence = std::make_unique<Absence>(plan.database);
    co_await seat_.jurisdiction.workers.run([&] { leave_database(seat_.jurisdiction, plan); });
  }
}

Task<> Runner::check_execute(ExecutionPointer execution) {
  const std::string& name = execution->plan().handle;
  const std::shared_ptr<Statement> prepared = co_await find(relay_.statements, name);
  if (!prepared) {
    // A routine may have prepared it, unseen.
    if (planner_.is_protected() && (is_ascii(name) || relay_.settings.client_encoding == "UTF8")) {
      relay_.forget_statement(name);
    } else if (planner_.is_protected()) {
      execution->refusal.emplace("26000", "the prepared statement does not exist");
    }
    co_return;
  }
  execution->subject = prepared;
  execution->refusal = co_await renew(name, prepared);
  const policy::Plan& plan = prepared->plan();
  const bool is_query = plan.effect == Effect::none || prepared->came_by_sql;
  if (!execution->refusal && (plan.route != Route::forward || prepared->seals_parameters() || !is_query ||
                              plan.approved || plan.quiet)) {
    execution->refusal =
        policy::unsupported("EXECUTE runs only queries and writes", "Send this statement by itself.");
  }
}

void Runner::note_sent(const ExecutionPointer& execution) {
  const policy::Plan& plan = execution->plan();
  execution->is_sent = true;
  planner_.note_run(plan);
  if (execution->subject != execution->statement) planner_.note_run(execution->subject->plan());
  if (const Statement& real = *execution->subject; real.plan().may_set_end_user)
    relay_.habits.note_text(real.text, relay_.settings.standard_strings, &real != execution->statement.get());
  if (plan.effect == Effect::none) return;
  const std::uint64_t batch = relay_.batch();
  const bool all = plan.handle.empty();
  if (plan.effect == Effect::prepare) {
    // A copy, since the PREPARE may itself be a prepared statement, which is renewed apart.
    execution->subject = std::make_shared<Statement>(Statement{
        .text = execution->statement->text, .decision = execution->statement->decision, .came_by_sql = true});
    relay_.statements.propose(plan.handle, execution->subject, batch);
  }
  if (plan.effect == Effect::declare) relay_.portals.propose(plan.handle, execution, batch);
  if (plan.effect == Effect::discard || plan.effect == Effect::deallocate) {
    all ? relay_.statements.propose_closing_all(batch)
        : relay_.statements.propose(plan.handle, nullptr, batch);
  }
  if (plan.effect == Effect::discard || plan.effect == Effect::close) {
    all ? relay_.portals.propose_closing_all(batch) : relay_.portals.propose(plan.handle, nullptr, batch);
  }
}

Task<> Runner::run(ExecutionPointer execution, std::string message, bool owes_sync) {
  const policy::Plan& plan = execution->plan();
  note_sent(execution);
  try {
    if (plan.route == Route::copy_in) {
      co_await run_copy(execution, message, owes_sync);
    } else if (plan.route == Route::roles) {
      co_await accounts_.run(plan.roles.value(), planner_.subject(), execution);
      relay_.complete(execution, plan.roles->tag);
    } else if (plan.route == Route::audit_rule) {
      co_await rules_.run(execution);
    } else if (plan.route == Route::checked) {
      co_await run_checked(execution, message);
    } else {
      co_await run_elevated(execution, message, {});
      relay_.complete(execution, relay_.held_tag());
    }
    co_return;
  } catch (const Refusal& refusal) {
    execution->refusal = refusal;
  } catch (const EngineError& error) {
    execution->refusal.emplace(error.sqlstate, error.what());
  }
  relay_.refuse(execution);
}

Task<> Runner::run_opening(ExecutionPointer execution, std::string_view message) {
  Writer(relay_.out(), 'D').byte('P').string(wire::Cursor(wire::Message{message}.body()).string());
  relay_.expect({Kind::describe, Reply::internal, execution});
  relay_.out() += message;
  note_sent(execution);
  relay_.expect({Kind::execute, Reply::forward, execution});
  co_await relay_.drain();
  if (execution->refusal) relay_.refuse(execution);
}

Task<> Runner::run_held(ExecutionPointer execution, const std::string& message) {
  relay_.out() += message;
  relay_.expect({Kind::execute, Reply::held, std::move(execution)});
  co_await relay_.drain();
}

// An error in between undoes the elevation, with the rest of the transaction.
Task<> Runner::run_elevated(ExecutionPointer execution, const std::string& message, std::string preparation) {
  co_await seat_.run_as_control(preparation.append(policy::elevate_script()), {}, execution);
  co_await run_held(execution, message);
  co_await seat_.run_as_control(std::string(policy::end_elevation_script()), {}, execution);
}

Task<> Runner::run_checked(ExecutionPointer execution, const std::string& message) {
  co_await schema_.open(execution);
  // The schema may have changed while this waited for the lock.
  Statement fresh{execution->statement->text};
  fresh.decision = co_await planner_.decide(fresh.text);
  const policy::Plan& plan = fresh.plan();
  if (plan.refusal) throw Refusal(*plan.refusal);
  // A value is sealed anew each time.
  const bool is_same = plan.sealing ? fresh.decision.generation == execution->statement->decision.generation
                                    : fresh.outgoing() == execution->statement->outgoing();
  if (!is_same || plan.approved != execution->plan().approved) {
    throw Refusal("40001", "the schema or the policy has changed since this statement was sent",
                  "Send it again.");
  }
  if (plan.retyping) {
    const int slot = co_await schema_.find_slot(*plan.retyping);
    co_await run_elevated(execution, message, plan.preparation + policy::lend_slot_script(slot));
    co_await seat_.run_as_control(
        policy::take_back_slot_script(slot).append(policy::conversion_script(false)), {}, execution);
  } else if (plan.approved) {
    co_await run_elevated(execution, message, plan.preparation);
  } else {
    if (!plan.preparation.empty()) co_await seat_.run_as_control(plan.preparation, {}, execution);
    co_await run_held(execution, message);
  }
  if (plan.route == Route::checked) {
    co_await schema_.check(plan, execution);
  } else {
    schema_.doubt();
  }
  relay_.complete(execution, relay_.held_tag());
}

Task<> Runner::run_copy(ExecutionPointer execution, const std::string& message, bool owes_sync) {
  const std::optional<policy::Staging>& staging = execution->plan().staging;
  if (staging) co_await seat_.run_as_control(staging->create, {}, execution);
  relay_.out() += message;
  relay_.expect({Kind::execute, staging ? Reply::held : Reply::forward, execution});
  co_await relay_.carry_copy(*execution, owes_sync);
  if (!staging || relay_.is_batch_empty()) co_return;
  co_await relay_.drain();
  // pg_restore turns row security off, which would refuse the INSERT although it skips nothing.
  const bool was_off = co_await turn_on_row_security(execution);
  co_await relay_.ask(staging->insert, execution);
  if (was_off) co_await turn_off_row_security(execution);
  co_await seat_.run_as_control(staging->drop, {}, execution);
  relay_.complete(execution, relay_.held_tag());
}

Task<bool> Runner::turn_on_row_security(ExecutionPointer execution) {
  const std::string setting = co_await relay_.ask("SHOW row_security", execution);
  if (setting == "off")
    co_await relay_.ask("SELECT pg_catalog.set_config('row_security', 'on', true)", execution);
  co_return setting == "off";
}

Task<> Runner::turn_off_row_security(ExecutionPointer execution) {
  co_await relay_.ask("SELECT pg_catalog.set_config('row_security', 'off', true)", execution);
}

Task<> Runner::run_whole_copy(ExecutionPointer execution, std::string message) {
  const bool was_off = co_await turn_on_row_security(execution);
  if (execution->opens()) {
    co_await run_opening(execution, message);
  } else {
    relay_.out() += message;
    note_sent(execution);
    relay_.expect({Kind::execute, Reply::forward, execution});
  }
  if (was_off) co_await turn_off_row_security(execution);
}

Task<> Runner::epilogue() {
  if (schema_.is_open()) co_await schema_.close();
  if (accounts_.is_pending()) co_await accounts_.close();
  if (rules_.is_pending()) co_await rules_.close();
  if (watch_.is_open()) watch_.close();
}

}  // namespace trias::proxy
