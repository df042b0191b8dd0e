// The extended query protocol.
#include <fmt/core.h>

#include "proxy/session/conversation.hpp"
#include "proxy/session/descriptions.hpp"

namespace trias::proxy {

using policy::Effect;
using wire::Cursor;
using wire::Message;
using wire::Task;
using Kind = Request::Kind;
using Reply = Request::Reply;

namespace {

// The engine tells names apart by their first 63 bytes.
std::string key_of(std::string_view name) { return std::string(name.substr(0, 63)); }

bool is_ordinary(std::string_view name) { return is_ascii(name) && name != own_name; }

}  // namespace

// Under another encoding the same bytes would be another name, and the ledger would be wrong.
Task<> Conversation::check_name(std::string_view name) {
  if (name == own_name) throw policy::Refusal("42939", fmt::format("the name \"{}\" is reserved", own_name));
  co_await planner_.settle_settings();
  if (relay_.settings.client_encoding == "UTF8" || is_ascii(name)) co_return;
  throw policy::unsupported("the name of a statement or portal must be ASCII, unless client_encoding is UTF8",
                            "Choose another name.");
}

void Conversation::send_parse(const std::string& name, const StatementPointer& statement, Reply reply) {
  ExecutionPointer execution = execution_of(statement);
  if (execution->refusal) return relay_.refuse(std::move(execution), name);
  const std::string types = engine_parameter_types(*statement);
  statement->parsing = execution;
  wire::Writer(relay_.out(), 'P').string(name).string(statement->outgoing()).bytes(types);
  relay_.statements.propose(key_of(name), statement, relay_.batch());
  relay_.expect({Kind::parse, reply, std::move(execution), key_of(name)});
}

Task<> Conversation::on_parse(Message message) {
  Cursor body(message.body());
  const std::string name(body.string());
  const std::string_view text = body.string();
  if (!is_ordinary(name)) co_await check_name(name);
  if (relay_.has_moved && !name.empty()) co_await runner_.hold_name(key_of(name));
  const auto statement = std::make_shared<Statement>(Statement{.parameter_types = std::string(body.rest())});
  if (Planner::is_plain(text)) {
    statement->text = text;
  } else {
    statement->text = co_await planner_.decode(text);
  }
  statement->decision = co_await planner_.decide(statement->text);
  // The engine describes an EXECUTE by the statement that it names.
  if (relay_.has_moved && statement->plan().effect == Effect::execute)
    co_await runner_.check(execution_of(statement));
  send_parse(name, statement, Reply::forward);
}

void Conversation::send_bind(std::string portal, const ExecutionPointer& execution, Reply reply) {
  execution->bound_at = reads_;
  relay_.portals.propose(portal, execution, relay_.batch());
  relay_.expect({Kind::bind, reply, execution, std::move(portal)});
}

Task<> Conversation::on_bind(Message message) {
  Cursor body(message.body());
  const std::string_view portal = body.string();
  const std::string name = key_of(body.string());
  if (!is_ordinary(portal)) co_await check_name(portal);
  if (!is_ordinary(name)) co_await check_name(name);
  if (relay_.statements.is_in_doubt(name, relay_.batch(), relay_.finished_batch())) co_await relay_.drain();
  const StatementPointer statement = relay_.statements.find(name, relay_.batch());
  ExecutionPointer execution;
  if (statement) {
    std::optional<policy::Refusal> refusal;
    if (statement->is_lost || statement->is_outdated || !planner_.is_current(statement->decision)) {
      refusal = co_await runner_.renew(name, statement);
    } else {
      execution =
          std::exchange(statement->parsing, {}).lock();  // so that a Parse that fails leaves one record
    }
    if (!execution) execution = execution_of(statement);
    if (refusal) execution->refusal = std::move(refusal);
  } else {
    // A routine may have prepared it, unseen.
    if (planner_.is_protected()) relay_.forget_statement(name);
    execution = made_up("execute", std::nullopt);
  }
  const bool names_another =
      execution->plan().effect == Effect::execute || execution->plan().effect == Effect::fetch;
  if (names_another && !execution->refusal) co_await runner_.check(execution);
  if (statement && statement->plan().may_set_end_user)
    relay_.habits.note_bind(statement->text, relay_.settings.standard_strings, message.body());
  // Now rather than at Execute, since FETCH can run a portal too.
  execution->begin(message.body());
  try {
    if (!execution->refusal && execution->statement->seals_parameters()) {
      relay_.sealed.seal_parameters(*statement, message.body(), relay_.out());
    } else if (!execution->refusal) {
      relay_.out() += message.bytes;
    }
  } catch (const policy::Refusal& refusal) {
    execution->refusal = refusal;
  }
  if (execution->refusal) co_return relay_.refuse(std::move(execution));
  send_bind(key_of(portal), execution, Reply::forward);
}

Task<> Conversation::on_describe(Message message) {
  Cursor body(message.body());
  const bool of_portal = body.byte() == 'P';
  const std::string name = key_of(body.string());
  if (!is_ordinary(name)) co_await check_name(name);
  ExecutionPointer execution;
  if (of_portal) {
    if (relay_.portals.is_in_doubt(name, relay_.batch(), relay_.finished_batch())) co_await relay_.drain();
    execution = relay_.portals.find(name, relay_.batch());
  } else if (const StatementPointer statement = co_await runner_.find(relay_.statements, name)) {
    std::optional<policy::Refusal> refusal = co_await runner_.renew(name, statement);
    execution = execution_of(statement);
    execution->refusal = std::move(refusal);
    if (execution->refusal) co_return relay_.refuse(std::move(execution));
  }
  relay_.out() += message.bytes;
  relay_.expect({Kind::describe, Reply::forward, std::move(execution)});
}

Task<> Conversation::on_execute(Message message) {
  const std::string name = key_of(Cursor(message.body()).string());
  if (!is_ordinary(name)) co_await check_name(name);
  if (relay_.portals.is_in_doubt(name, relay_.batch(), relay_.finished_batch())) co_await relay_.drain();
  const ExecutionPointer portal = relay_.portals.find(name, relay_.batch());
  ExecutionPointer execution = portal;
  if (!portal) {
    execution = made_up("fetch", std::nullopt);  // a cursor that a routine opened
  } else if (portal->is_sent) {
    // More rows of a suspended portal, or of a cursor. Whatever else the statement does has been done.
    execution = made_up("fetch", std::nullopt);
    execution->subject = portal->subject;
    execution->origin = portal;
    if (portal->plan().route != policy::Route::forward)
      execution->refusal.emplace("55000", fmt::format("portal \"{}\" cannot be run", name));
  }
  if (portal && portal->bound_at != reads_ && planner_.is_outlawed(*portal))
    execution->refusal = outlawed_cursor();
  co_await execute(std::move(execution), message.bytes, false);
}

Task<> Conversation::execute(ExecutionPointer execution, std::string_view message, bool owes_sync) {
  if (!execution->refusal && runner_.needs_check(execution->plan())) co_await runner_.check(execution);
  execution->begin();
  if (execution->refusal) {
    relay_.refuse(std::move(execution));
  } else if (execution->plan().copies_whole_table) {
    co_await runner_.run_whole_copy(std::move(execution), std::string(message));
  } else if (execution->opens()) {
    co_await runner_.run_opening(std::move(execution), message);
  } else if (execution->plan().route == policy::Route::forward) {
    relay_.out() += message;
    runner_.note_sent(execution);
    relay_.expect({Kind::execute, Reply::forward, std::move(execution)});
  } else {
    co_await runner_.run(std::move(execution), std::string(message), owes_sync);
  }
}

// If the name means another one to the engine, the ledger merely keeps what is gone.
void Conversation::on_close(Message message) {
  Cursor body(message.body());
  const bool of_portal = body.byte() == 'P';
  std::string name = key_of(body.string());
  if (of_portal) {
    relay_.portals.propose(name, nullptr, relay_.batch());
  } else {
    relay_.statements.propose(name, nullptr, relay_.batch());
  }
  relay_.out() += message.bytes;
  relay_.expect(
      {of_portal ? Kind::close_portal : Kind::close_statement, Reply::forward, nullptr, std::move(name)});
}

}  // namespace trias::proxy
