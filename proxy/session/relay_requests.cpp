// The half of the relay that sends.
#include <algorithm>

#include "proxy/session/relay.hpp"

namespace trias::proxy {

using wire::Task;
using wire::Writer;

void Relay::expect(Request request) {
  if (skipping_) {  // the engine won't reply
    if (request.execution && request.kind != Kind::parse) request.execution->fail("25P02");
    return;
  }
  const bool ends_batch = request.kind == Kind::sync || request.kind == Kind::query_end;
  if (ends_batch) ++batches_sent_;
  batch_has_requests_ = !ends_batch;
  batch_has_run_ =
      !ends_batch && (batch_has_run_ || (request.kind == Kind::bind && request.reply != Reply::internal));
  if (request.reply != Reply::internal) activity.on_request();
  queue_.push_back(std::move(request));
}

void Relay::sync(Reply reply) {
  Writer(out(), 'S').bytes({});
  skipping_ = false;
  expect({Kind::sync, reply});
}

Task<> Relay::flush() {
  while (flushing_) co_await await_change();
  co_await link.channel->flush();
}

Task<> Relay::await_change() {
  if (closed_) throw boost::system::system_error(boost::asio::error::connection_aborted);
  co_await changed_.wait();
}

Task<> Relay::settle() {
  if (!queue_.empty() && batch_has_requests_) Writer(out(), 'H');
  co_await flush();
  while (!queue_.empty()) co_await await_change();
}

Task<> Relay::drain() {
  co_await settle();
  if (skipping_) throw Aborted();
}

void Relay::send_own(std::string_view sql, const ExecutionPointer& on_behalf_of,
                     const std::vector<std::string>& parameters) {
  const auto send_close = [&] {
    for (const auto& [target, kind] :
         {std::pair{'P', Kind::close_portal}, std::pair{'S', Kind::close_statement}}) {
      Writer(out(), 'C').byte(target).string(own_name);
      expect({kind, Reply::internal});
    }
  };
  send_close();  // an error may have left the last ones
  Writer(out(), 'P').string(own_name).string(sql).int16(0);
  {
    Writer bind(out(), 'B');
    bind.string(own_name).string(own_name).int16(1).int16(1).int16(parameters.size());
    for (const std::string& parameter : parameters)
      bind.int32(static_cast<std::int32_t>(parameter.size())).bytes(parameter);
    bind.int16(1).int16(1);
  }
  Writer(out(), 'E').string(own_name).int32(0);
  for (const Kind kind : {Kind::parse, Kind::bind, Kind::execute})
    expect({kind, Reply::internal, on_behalf_of, std::string(own_name)});
  send_close();
}

Task<std::string> Relay::ask(std::string sql, ExecutionPointer on_behalf_of,
                             std::vector<std::string> parameters) {
  if (skipping_) throw Aborted();
  send_own(sql, on_behalf_of, parameters);
  answer_.clear();
  co_await drain();
  co_return std::move(answer_);
}

Task<std::string> Relay::probe(std::string sql, ExecutionPointer on_behalf_of,
                               std::vector<std::string> parameters) {
  const bool was_empty = is_batch_empty();
  std::string answer = co_await ask(std::move(sql), std::move(on_behalf_of), std::move(parameters));
  if (was_empty) sync(Reply::internal);
  co_return answer;
}

// A syntax error is the one error that the engine raises in any state and without side effects.
void Relay::refuse(ExecutionPointer execution, std::string_view statement_name) {
  Writer(out(), 'P').string(statement_name).string("refused by trias").int16(0);
  expect({Kind::parse, Reply::internal, std::move(execution), std::string(statement_name)});
}

// Only the reading half writes to the client, so the reply rides on a request that does nothing.
void Relay::complete(ExecutionPointer execution, std::string tag) {
  if (execution->defers_tag) {
    held_tag_ = std::move(tag);
    return;
  }
  Writer(out(), 'C').byte('P').string(own_name);
  expect({Kind::close_portal, Reply::made_up, std::move(execution), std::move(tag)});
}

void Relay::send_copy_data(Execution& copy, wire::Message message) {
  copying_ = message.type() == 'd';
  if (!sealing_copy_ || (!copying_ && message.type() != 'c')) {
    out() += message.bytes;
    return;
  }
  try {
    std::string rows;
    copying_ ? sealing_copy_->feed(message.body(), rows) : sealing_copy_->finish(rows);
    if (!rows.empty()) Writer(out(), 'd').bytes(rows);
    if (!copying_) out() += message.bytes;
  } catch (const policy::Refusal& refusal) {
    copy.refusal = refusal;
    copying_ = false;
    Writer(out(), 'f').string("refused by trias");
  }
}

Task<> Relay::carry_copy(Execution& copy, bool owes_sync) {
  sealing_copy_.reset();
  if (const auto& sealing = copy.plan().sealing; sealing && sealing->copy)
    sealing_copy_ = sealed.copy_stream(*sealing, true);
  if (batch_has_requests_) Writer(out(), 'H');
  co_await flush();
  while (!queue_.empty() && !copying_) co_await await_change();
  while (copying_) {
    const std::optional<wire::Message> message = client_.take_message(max_message);
    if (!message) {
      co_await flush();
      if (!copying_) break;
      sync_on_error_ = owes_sync;
      co_await client_.receive();
      sync_on_error_ = false;
      while (flushing_) co_await await_change();
    } else if (message->type() != 'S' &&
               message->type() != 'H') {  // the engine would ignore these, and not reply
      send_copy_data(copy, *message);
    }
  }
}

void Relay::forget_statement(std::string_view name) {
  Writer(out(), 'C').byte('S').string(name);
  expect({Kind::close_statement, Reply::internal});
}

void Relay::roll_back_own_block() {
  if (!std::exchange(owns_block, false)) return;
  sync(Reply::internal);
  send_own("ROLLBACK", nullptr, {});
}

void Relay::abandon_copy() {
  sync_on_error_ = false;
  if (std::exchange(copying_, false)) Writer(out(), 'f').string("the client has gone");
}

bool Relay::is_running(const Sought& sought) const {
  return std::ranges::any_of(queue_, [&](const Request& request) {
    const Execution* execution = request.execution.get();
    if (execution == nullptr || execution->refusal || execution->policy_version() >= sought.before_version)
      return false;
    // What Trias asks before it decides touches no table.
    if (request.reply == Reply::internal && !execution->is_sent) return false;
    return !sought.names || policy::first_common(execution->subject->plan().names, *sought.names) != nullptr;
  });
}

}  // namespace trias::proxy
