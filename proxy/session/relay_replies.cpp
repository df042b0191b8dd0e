// The half of the relay that reads the engine and writes to the client.
#include <algorithm>

#include "proxy/session/descriptions.hpp"
#include "proxy/session/relay.hpp"

namespace trias::proxy {

using policy::Effect;
using wire::Message;

Relay::Relay(wire::Channel& client, Link& connection, Witness& witness, const Database& database,
             SealedValues values)
    : sealed(std::move(values)),
      link(connection),
      client_(client),
      witness_(witness),
      database_(database),
      changed_(client.executor()) {
  for (const auto& [name, value] : link.parameters) on_parameter(name, value);
}

wire::Task<> Relay::carry_replies() {
  try {
    for (;;) {
      const bool was_between_messages = is_between_messages();
      take_replies();
      witness_.trail.write();
      changed_.wake();
      if (witness_.trail.needs_disk() && !co_await witness_.trail.await_disk()) give_up(was_between_messages);
      if (skipping_ && std::exchange(sync_on_error_, false)) {
        roll_back_own_block();
        sync(Reply::forward);
        flushing_ = true;
        co_await link.channel->flush();
        flushing_ = false;
        changed_.wake();
      }
      // The engine isn't read until the client has taken this, which is all the back-pressure there is.
      if (!client_.output().empty()) co_await client_.flush();
      activity.on_replies_sent();
      awaits_engine_ = true;
      if (reports_rest && is_at_rest()) on_rest();
      co_await link.channel->receive();
      awaits_engine_ = false;
      if (std::exchange(is_paused_, false)) co_return;
    }
  } catch (const std::exception&) {
    closed_ = true;
    awaits_engine_ = false;
    changed_.wake();
  }
}

// What the engine has said may not be passed on, and there is no way to take it back.
void Relay::give_up(bool can_explain) {
  std::string last_words;
  wire::Report("FATAL", "58030", "the audit log can't be written, so the result is withheld",
               "The statement has run. If it was to commit, it may have.")
      .write(last_words, 'E');
  client_.output().clear();
  client_.close_with(can_explain ? last_words : "");
  throw audit::WriteError("a record could not be synced");
}

void Relay::take_replies() {
  wire::Channel& engine = *link.channel;
  for (;;) {
    const std::string_view bytes = engine.received();
    // Rows go on in runs, undecoded, and a large one before all of it has come.
    std::size_t run = unstreamed_;
    const bool streams = reply() != Reply::internal && opener() == nullptr;
    while (streams && run + wire::header_size <= bytes.size() && (bytes[run] == 'D' || bytes[run] == 'd')) {
      run += wire::message_size(bytes.substr(run));
      ++rows_;
    }
    const std::size_t present = std::min(run, bytes.size());
    client_.output() += bytes.substr(0, present);
    engine.consume(present);
    unstreamed_ = run - present;
    const std::optional<Message> message = unstreamed_ == 0 ? engine.take_message(SIZE_MAX) : std::nullopt;
    if (!message) return;
    on_message(*message);
  }
}

// The execution whose rows are coming, if they have values to open.
Execution* Relay::opener() const {
  if (queue_.empty() || queue_.front().kind != Kind::execute || reply() == Reply::internal) return nullptr;
  Execution* execution = queue_.front().execution.get();
  return execution != nullptr && execution->opens() ? execution : nullptr;
}

// After a failure the rest is dropped, and the conversation then fails the batch.
void Relay::on_sealed_data(Execution& execution, Message message) {
  if (execution.refusal) return;
  if (message.type() == 'D') ++rows_;
  try {
    if (message.type() == 'D')
      return sealed.open_row(execution.subject->plan().sealing.value(), execution.opened.fields,
                             message.body(), client_.output());
    if (message.type() == 'H') opening_copy_ = sealed.copy_stream(execution.plan().sealing.value(), false);
    if (message.type() != 'd') return pass(message);
    std::string row;
    opening_copy_.value().feed(message.body(), row);
    wire::Writer(client_.output(), 'd').bytes(row);
  } catch (const policy::Refusal& refusal) {
    execution.refusal = refusal;
  }
}

Request& Relay::front() {
  if (queue_.empty()) throw wire::ProtocolError("the engine sent a reply to no request");
  return queue_.front();
}

ReportSource Relay::source(const Regime& regime) const {
  Execution* execution = queue_.empty() ? nullptr : queue_.front().execution.get();
  const bool is_own_sql = reply() == Reply::internal && queue_.front().kind != Kind::sync &&
                          queue_.front().kind != Kind::query_end;
  return {execution, regime.catalog.get(), is_own_sql, settings.client_encoding == "UTF8"};
}

void Relay::on_message(Message message) {
  if (Execution* execution = opener();
      execution != nullptr && std::string_view("DHdc").contains(message.type()))
    return on_sealed_data(*execution, message);
  wire::Cursor body(message.body());
  switch (message.type()) {
    case '1':
    case '2':
    case '3':
      return on_acknowledgement(message);
    case 'T':
    case 'n':
      return on_description(message);
    case 'C':
    case 'I':
    case 's':
      return on_completion(message);
    case 'E':
      return on_error(message);
    case 'Z':
      return on_ready(message);
    case 'D':
      if (body.int16() > 0) answer_ = body.bytes(std::max(body.int32(), 0));
      return;
    case 't':
      return on_parameter_types(message);
    case 'N':
      return on_notice(message);
    case 'S': {
      const std::string name(body.string());
      on_parameter(name, link.parameters[name] = body.string());
      break;
    }
    case 'G':
      copying_ = true;
      break;
    default:
      break;
  }
  pass(message);
}

// Deferred triggers and checks run at Sync, when their statement's record is finished, so they get another.
void Relay::blame_commit() {
  if (queue_.empty() || queue_.front().kind != Kind::sync || queue_.front().execution || !last_run_) return;
  Execution& commit = *(queue_.front().execution = std::make_shared<Execution>(witness_, last_run_));
  commit.is_commit = commit.is_sent = true;
  commit.begin();
}

void Relay::on_notice(Message message) {
  const wire::Report notice = wire::Report::parse(message.body());
  if (notice.get('C') == policy::fired_sqlstate) blame_commit();
  const auto regime = database_.regime();
  const ReportSource from = source(*regime);
  if (notice.get('C') != policy::fired_sqlstate) {
    if (may_pass_notice(notice, from)) pass(message);
    if (const auto own = notice_on_roles(notice, from)) own->write(client_.output(), 'N');
  } else if (from.execution != nullptr) {
    from.execution->fire(regime->rules, notice.get('M'), notice.get('D'));
  }
}

void Relay::on_acknowledgement(Message message) {
  const Request& request = front();
  if (request.reply == Reply::made_up) {
    if (const std::string& warning = request.execution->warning; !warning.empty())
      wire::Report("WARNING", "01000", warning).write(client_.output(), 'N');
    wire::Writer(client_.output(), 'C').string(request.name);
    request.execution->succeed(request.name);
  } else if (request.reply != Reply::internal) {
    if (request.kind == Kind::parse) statements.confirm(request.name, request.execution->statement);
    if (request.kind == Kind::parse && request.name.empty()) has_unnamed_statement_ = true;
    if (request.kind == Kind::bind) portals.confirm(request.name, request.execution);
    if (request.kind == Kind::close_statement) statements.confirm(request.name, nullptr);
    if (request.kind == Kind::close_portal) portals.confirm(request.name, nullptr);
    if (request.reply == Reply::forward) pass(message);
  }
  queue_.pop_front();
}

void Relay::on_parameter_types(Message message) {
  if (reply() == Reply::internal) return;
  if (!has_slots()) return pass(message);
  const Statement* statement = front().execution ? front().execution->statement.get() : nullptr;
  wire::Writer(client_.output(), 't').bytes(declare_parameters(message.body(), *catalog, statement));
}

void Relay::on_description(Message message) {
  const Request& request = front();
  std::string declared;
  const bool has_origins =
      catalog && request.execution && !request.execution->subject->plan().origins.empty();
  if (message.type() == 'T' && (has_slots() || has_origins)) {
    wire::Writer(declared, 'T').bytes(declare_columns(message.body(), *catalog, request.execution.get()));
    message = {declared};
  }
  if (request.reply == Reply::internal) {
    described_columns_ = column_signature(message.body());
  } else {
    const Effect effect = request.execution ? request.execution->plan().effect : Effect::prepare;
    const bool is_prepared =
        effect == Effect::execute || (effect == Effect::none && request.kind == Kind::describe);
    if (is_prepared && request.execution->subject->columns.empty()) {
      request.execution->subject->columns = column_signature(message.body());
    }
    if (request.reply == Reply::forward || message.type() == 'T') pass(message);
  }
  if (request.kind == Kind::describe) queue_.pop_front();
}

// For a portal that is suspended or fails, and so gives no count of its own.
void Relay::note_rows_sent() {
  if (rows_ > 0 && !queue_.empty() && queue_.front().execution) queue_.front().execution->rows_sent = rows_;
  rows_ = 0;
}

void Relay::on_completion(Message message) {
  const Request& request = front();
  const std::string_view tag = message.type() == 'C' ? wire::Cursor(message.body()).string() : "";
  copying_ = false;
  note_rows_sent();
  if (opener() != nullptr && request.execution->refusal) return queue_.pop_front();
  if (request.reply == Reply::held ||
      (request.reply == Reply::forward && request.execution && request.execution->defers_tag)) {
    held_tag_ = tag;
    confirm_effect(request.execution);
  } else if (request.reply != Reply::internal) {
    if (request.execution) {
      last_run_ = request.execution->subject;
      request.execution->succeed(tag);
      confirm_effect(request.execution);
    }
    pass(message);
  }
  const bool is_clients = request.execution && request.reply != Reply::internal;
  witness_.trail.on_completion(tag, is_clients ? std::string_view(request.execution->plan().savepoint) : "");
  if (request.kind != Kind::query_end) queue_.pop_front();
}

void Relay::confirm_effect(const ExecutionPointer& execution) {
  const policy::Plan& plan = execution->plan();
  const bool all = plan.handle.empty();
  if (plan.effect == Effect::prepare) statements.confirm(plan.handle, execution->subject);
  if (plan.effect == Effect::declare) portals.confirm(plan.handle, execution);
  if (plan.effect == Effect::discard || plan.effect == Effect::deallocate) {
    all ? statements.confirm_closing_all() : statements.confirm(plan.handle, nullptr);
  }
  if (plan.effect == Effect::discard || plan.effect == Effect::close) {
    all ? portals.confirm_closing_all() : portals.confirm(plan.handle, nullptr);
  }
}

void Relay::on_error(Message message) {
  const auto regime = database_.regime();
  note_rows_sent();
  blame_commit();
  witness_.trail.on_error();
  screen_error(wire::Report::parse(message.body()), source(*regime)).write(client_.output(), 'E');
  copying_ = false;
  if (queue_.empty()) return;
  // After an error in a simple query the engine goes on to its end; after any other, to the next Sync.
  const Kind failed = queue_.front().kind;
  if (failed == Kind::parse && queue_.front().name.empty()) statements.confirm("", nullptr);
  const Kind resumes_at = failed == Kind::query || failed == Kind::query_end ? Kind::query_end : Kind::sync;
  for (; !queue_.empty() && queue_.front().kind != resumes_at; queue_.pop_front()) {
    const Request& skipped = queue_.front();
    if (skipped.kind == Kind::query_end) ++batches_finished_;
    const bool was_to_run =
        skipped.kind == Kind::bind || skipped.kind == Kind::execute || skipped.kind == Kind::query;
    if (was_to_run && skipped.execution) skipped.execution->fail("25P02");
  }
  skipping_ = queue_.empty();
}

void Relay::on_ready(Message message) {
  // A text can hold fewer statements than semicolons.
  for (; front().kind == Kind::query; queue_.pop_front()) front().execution->succeed({});
  if (front().execution) front().execution->succeed({});
  // A simple query ends the unnamed statement, which a move must not bring back.
  if (front().kind == Kind::query_end && !front().execution && std::exchange(has_unnamed_statement_, false))
    statements.confirm("", nullptr);
  status_ = wire::Cursor(message.body()).byte();
  if (front().reply == Reply::forward) {
    pass(message);
    if (status_ == 'I' && queue_.size() == 1) activity.on_last_reply();
  }
  queue_.pop_front();
  witness_.trail.on_ready(status_);
  last_run_ = nullptr;
  ++batches_finished_;
  if (status_ == 'I') {
    portals.sweep(batches_finished_,
                  [](const Execution& portal) { return !portal.plan().outlives_transaction; });
  } else if (portals.size() > 2 * portals_when_swept_) {
    portals.sweep(batches_finished_, [](const Execution&) { return false; });
    portals_when_swept_ = portals.size();
  }
  if (statements.size() > 2 * statements_when_swept_) {
    statements.sweep(batches_finished_, [](const Statement&) { return false; });
    statements_when_swept_ = statements.size();
  }
}

void Relay::on_parameter(std::string_view name, std::string_view value) {
  if (name == "client_encoding") settings.client_encoding = value;
  if (name == "server_encoding") settings.server_encoding = value;
  if (name == "standard_conforming_strings") settings.standard_strings = value == "on";
  if (name == "DateStyle") sealed.style.date_style = value;
  if (name == "TimeZone") sealed.style.time_zone = value;
  if (name == "application_name") witness_.application = value;
}

}  // namespace trias::proxy
