// Simple queries, and fast-path calls. A query that needs more than forwarding is run in the extended
// protocol, which lets Trias act between and around its statements inside the same implicit transaction.
#include <algorithm>

#include "policy/sql/parser.hpp"
#include "policy/sql/syntax.hpp"
#include "proxy/session/conversation.hpp"

namespace trias::proxy {

using policy::Effect;
using policy::Route;
using wire::Message;
using wire::Task;
using wire::Writer;
using Kind = Request::Kind;
using Reply = Request::Reply;

namespace {

bool may_hold_several(std::string_view text) { return text.find(';') < text.find_last_not_of("; \t\r\n"); }

// At every semicolon, so a routine's body may be cut up too.
std::vector<std::string_view> split(const policy::Tokens& tokens) {
  std::vector<std::string_view> pieces;
  for (std::size_t first = 0, end = 0; first < tokens.size(); first = end + 1) {
    for (end = first; end < tokens.size() && !tokens.is(end, ";");) ++end;
    if (end > first)
      pieces.push_back(tokens.text().substr(tokens[first].begin, tokens[end - 1].end - tokens[first].begin));
  }
  return pieces;
}

// PostgreSQL's parser doesn't know AUDIT, and whoever may run that can make no routine.
std::vector<std::string_view> statements_in(const policy::Tokens& tokens) {
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const bool starts = index == 0 || tokens.is(index - 1, ";");
    if (starts && policy::is_one_of(tokens, index, {"audit", "noaudit"})) return split(tokens);
  }
  return policy::ParseTree(tokens).sources();
}

// Statements can be sent together if the decision on none of them hangs on what an earlier one does.
class Companions {
 public:
  bool admit(const Statement& statement) {
    const policy::Plan& plan = statement.plan();
    const bool steers =
        plan.effect == Effect::begins || plan.effect == Effect::ends || plan.effect == Effect::setting;
    const bool names_another = plan.effect == Effect::execute || plan.effect == Effect::fetch;
    const bool fits = !plan.refusal && plan.route == Route::forward && !plan.copies_whole_table &&
                      statement.decision.schemas.empty() && (steers || !standing_may_change_) &&
                      !(names_another && names_may_change_);
    standing_may_change_ = standing_may_change_ || plan.may_set_end_user || plan.imports_snapshot ||
                           plan.effect == Effect::execute || (plan.effect == Effect::ends && ends_matter_) ||
                           (plan.may_change_schema && is_watched_);
    names_may_change_ =
        names_may_change_ || plan.effect == Effect::prepare || plan.effect == Effect::deallocate;
    return fits;
  }
  Companions(bool ends_matter, bool is_watched) : ends_matter_(ends_matter), is_watched_(is_watched) {}

 private:
  bool ends_matter_;
  bool is_watched_;
  bool standing_may_change_ = false;
  bool names_may_change_ = false;
};

// PostgreSQL runs a query of several statements as a transaction block, which a batch is not. This finds
// where one must be opened: after the query's own last transaction has ended.
std::size_t start_of_own_block(const std::vector<std::string_view>& sources, bool standard_strings,
                               bool in_block) {
  std::size_t start = 0;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const policy::Tokens tokens(sources[index], standard_strings);
    const bool goes_on = tokens.is(1, "to") || tokens.is(2, "to") ||
                         (tokens.is(tokens.size() - 1, "chain") && !tokens.is(tokens.size() - 2, "no"));
    if (policy::is_one_of(tokens, 0, {"begin", "start"})) in_block = true;
    if (policy::is_one_of(tokens, 0, {"commit", "end", "rollback", "abort"}) && !goes_on) in_block = false;
    if (policy::is_one_of(tokens, 0,
                          {"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release"}))
      start = index + 1;
  }
  return in_block || sources.size() == 1 ? sources.size() : start;
}

}  // namespace

Task<> Conversation::on_query(Message message) {
  // If the batch before it fails, the engine skips this too, and no Sync of ours may end that.
  if (!relay_.is_batch_empty()) co_await relay_.drain();
  const auto statement = std::make_shared<Statement>();
  try {
    const std::string_view written = message.body().substr(0, message.body().find('\0'));
    if (written.size() + 1 != message.body().size()) throw policy::Refusal("08P01", "invalid message format");
    if (Planner::is_plain(written)) {
      statement->text = written;
    } else {
      statement->text = co_await planner_.decode(written);
    }
    if (may_hold_several(statement->text) &&
        split(policy::Tokens(statement->text, relay_.settings.standard_strings)).size() > 1) {
      if (co_await send_whole(statement->text, message)) co_return;
      co_await run_in_steps(statement->text);
    } else {
      statement->decision = co_await planner_.decide(statement->text);
      const policy::Plan& plan = statement->plan();
      const ExecutionPointer execution = execution_of(statement);
      if (!execution->refusal && runner_.needs_check(plan)) co_await runner_.check(execution);
      const bool is_whole = plan.route == Route::forward || (plan.route == Route::copy_in && !plan.staging);
      if (is_whole && !execution->opens() && !plan.copies_whole_table) co_return co_await send_one(execution);
      co_await run_step(execution, true);
    }
    if (relay_.is_batch_empty()) co_return;  // ReadyForQuery is on its way
  } catch (const Aborted&) {
  } catch (const policy::Refusal& refusal) {
    const ExecutionPointer execution = made_up("unknown", refusal);
    execution->statement->text = statement->text;
    relay_.refuse(execution, "");
  }
  co_await end_batch();
}

Task<> Conversation::send_one(ExecutionPointer execution) {
  execution->begin();
  if (execution->refusal) {
    relay_.refuse(execution, "");
    co_return co_await end_batch();
  }
  Writer(relay_.out(), 'Q').string(execution->statement->outgoing());
  runner_.note_sent(execution);
  relay_.expect({Kind::query, Reply::forward, execution});
  if (execution->plan().route == Route::copy_in) {
    // The client may be waiting for ReadyForQuery, and a COPY ends no transaction block.
    relay_.expect({Kind::query_end});
    co_await relay_.carry_copy(*execution, false);
  } else if (runner_.has_epilogue()) {
    co_await end_query();
  } else {
    relay_.expect({Kind::query_end});
  }
}

Task<> Conversation::end_query() {
  const bool holds_back = runner_.has_epilogue();
  relay_.expect({Kind::query_end, holds_back ? Reply::internal : Reply::forward});
  if (holds_back) co_await end_batch();
}

Task<bool> Conversation::send_whole(std::string_view text, Message message) {
  const policy::Tokens tokens(text, relay_.settings.standard_strings);
  if (tokens.irregular()) co_return false;
  const std::uint64_t serial = seat_.database.serial();
  Companions companions(planner_.minds_transaction_end(), seat_.database.regime()->is_watched);
  std::vector<ExecutionPointer> executions;
  std::map<std::string, ExecutionPointer> declared;  // cursors that the ledger has yet to hear of
  std::string edited;
  Statement::Position position;
  const char* done = text.data();
  for (const std::string_view piece : split(tokens)) {
    const std::string_view gap(done, piece.data());
    position.advance(gap, gap);
    const auto statement =
        std::make_shared<Statement>(Statement{.text = std::string(piece), .position = position});
    statement->decision = co_await planner_.decide(statement->text);
    if (!companions.admit(*statement)) co_return false;
    executions.push_back(execution_of(statement));
    if (runner_.needs_check(statement->plan())) co_await runner_.check(executions.back());
    const policy::Plan& plan = statement->plan();
    if (plan.effect == Effect::declare) declared[plan.handle] = executions.back();
    if (plan.effect == Effect::fetch && declared.contains(plan.handle)) {
      executions.back()->origin = declared[plan.handle];
      executions.back()->subject = declared[plan.handle]->subject;
    }
    if (executions.back()->refusal || executions.back()->subject->plan().sealing) co_return false;
    const std::string_view sent = statement->decision.edited ? statement->decision.edited->text : piece;
    edited.append(gap).append(sent);
    position.advance(piece, sent);
    done = piece.data() + piece.size();
  }
  const bool is_edited = edited != text.substr(0, done - text.data());
  const bool needs_encoding = is_edited && relay_.settings.client_encoding != "UTF8" && !is_ascii(edited);
  if (needs_encoding || seat_.database.serial() != serial) co_return false;
  for (const ExecutionPointer& execution : executions) {
    execution->begin();
    if (execution->refusal) throw policy::Refusal(*execution->refusal);
  }
  if (is_edited) {
    Writer(relay_.out(), 'Q').string(edited);
  } else {
    relay_.out() += message.bytes;
  }
  for (ExecutionPointer& execution : executions) {
    runner_.note_sent(execution);
    relay_.expect({Kind::query, Reply::forward, std::move(execution)});
  }
  co_await end_query();
  co_return true;
}

Task<> Conversation::run_in_steps(const std::string& text) {
  const bool standard_strings = relay_.settings.standard_strings;
  const std::vector<std::string_view> sources = statements_in(policy::Tokens(text, standard_strings));
  co_await relay_.drain();
  const std::size_t own_block = start_of_own_block(sources, standard_strings, relay_.status() != 'I');
  try {
    ExecutionPointer execution;
    Statement::Position position;
    for (std::size_t index = 0; index < sources.size(); ++index) {
      position.advance({index == 0 ? text.data() : sources[index - 1].data(), sources[index].data()}, {});
      if (index == own_block) {
        co_await relay_.ask("BEGIN", nullptr);
        relay_.owns_block = true;
      }
      execution = co_await decide_step(sources[index], position, standard_strings);
      execution->defers_tag = index >= own_block && index + 1 == sources.size();
      co_await run_step(execution, true);
      if (relay_.is_batch_empty()) co_return;
      // One at a time, so that nothing is recorded of the statements after an error.
      co_await relay_.drain();
    }
    if (own_block == sources.size()) co_return;
    co_await relay_.ask("COMMIT", execution);
    relay_.owns_block = execution->defers_tag = false;
    relay_.complete(execution, relay_.held_tag());
  } catch (const Aborted&) {
    relay_.roll_back_own_block();
  }
}

Task<ExecutionPointer> Conversation::decide_step(std::string_view source, Statement::Position position,
                                                 bool standard_strings) {
  const auto statement =
      std::make_shared<Statement>(Statement{.text = std::string(source), .position = position});
  if (!Planner::is_plain(source)) co_await planner_.settle_settings();
  statement->decision = co_await planner_.decide(statement->text);
  ExecutionPointer execution = execution_of(statement);
  if (relay_.settings.standard_strings != standard_strings && source.contains('\\')) {
    execution->refusal =
        policy::unsupported("this query changes standard_conforming_strings, and then uses a backslash",
                            "Send the change by itself.");
  }
  co_return execution;
}

Task<> Conversation::run_step(ExecutionPointer execution, bool owes_sync) {
  const StatementPointer& statement = execution->statement;
  if (!execution->refusal && runner_.needs_check(execution->plan())) co_await runner_.check(execution);
  execution->begin();
  if (execution->refusal) co_return relay_.refuse(execution, "");
  statement->parameter_types.assign(2, '\0');
  Writer(relay_.out(), 'P').string("").string(statement->outgoing()).int16(0);
  relay_.statements.propose("", statement, relay_.batch());
  relay_.expect({Kind::parse, Reply::unasked, execution});
  // In a simple query, it is the cursor that chooses the format.
  const bool is_binary =
      execution->plan().effect == Effect::fetch && execution->subject->plan().is_binary_cursor;
  Writer(relay_.out(), 'B').string("").string("").int16(0).int16(0).int16(1).int16(is_binary ? 1 : 0);
  send_bind("", execution, Reply::unasked);
  Writer(relay_.out(), 'D').byte('P').string("");
  relay_.expect({Kind::describe, Reply::unasked, execution});
  std::string message;
  Writer(message, 'E').string("").int32(0);
  co_await execute(execution, message, owes_sync);
}

Task<> Conversation::on_function_call(Message message) {
  if (!relay_.is_batch_empty()) co_await relay_.drain();
  const bool is_whole = message.body().size() >= sizeof(std::int32_t);
  const auto function = static_cast<std::uint32_t>(is_whole ? wire::Cursor(message.body()).int32() : 0);
  const policy::AdminRole role = seat_.account.role;
  const ExecutionPointer execution = made_up("call", std::nullopt);
  if (!is_whole) {
    execution->refusal.emplace("08P01", "invalid message format");
  } else if (!policy::is_open_to_fast_path(function) || role == policy::AdminRole::security ||
             role == policy::AdminRole::audit) {
    execution->refusal =
        policy::denied("fast-path calls are open only for large objects", "Call the function from SQL.");
  }
  execution->begin();
  if (execution->refusal) {
    relay_.refuse(execution, "");
    co_return co_await end_batch();
  }
  relay_.out() += message.bytes;
  relay_.expect({Kind::query_end, Reply::forward, execution});
}

}  // namespace trias::proxy
