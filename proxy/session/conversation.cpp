#include "proxy/session/conversation.hpp"

#include <fmt/core.h>

namespace trias::proxy {

using wire::Message;
using wire::Task;
using Reply = Request::Reply;

namespace {

constexpr std::size_t flush_threshold = 64 << 10;

}  // namespace

Conversation::Conversation(wire::Channel& client, const Seat& seat, Lease& lease, bool may_have_end_user)
    : client_(client),
      seat_(seat),
      relay_(seat.relay),
      lease_(lease),
      schema_(seat),
      watch_(seat),
      planner_(seat, schema_, watch_, may_have_end_user),
      runner_(seat, planner_, schema_, watch_) {}

Task<> Conversation::hold() {
  for (;;) {
    if (!lease_.is_held()) {
      const bool goes_on = co_await regain_engine();
      if (!goes_on) co_return;
      continue;
    }
    const std::optional<Message> message = client_.take_message(max_message);
    if (!message || relay_.out().size() > flush_threshold) {
      if (!relay_.out().empty()) co_await relay_.flush();
    }
    if (message) relay_.activity.admit(message->type());
    if (!message) {
      relay_.await_client(!runner_.has_epilogue());
      co_await client_.receive();
      relay_.await_client(false);
      lease_.stir();
      ++reads_;
    } else if (message->type() == 'X') {
      co_return;
    } else if (message->type() == 'S') {
      if (runner_.has_epilogue()) {
        co_await end_batch();
      } else {
        relay_.sync(Reply::forward);
      }
    } else if (!relay_.is_skipping()) {
      try {
        co_await on_message(*message);
      } catch (const Aborted&) {  // the client has the error already
      } catch (const policy::Refusal& refusal) {
        relay_.refuse(made_up("unknown", refusal));
      } catch (const wire::ProtocolError& error) {
        if (!std::string_view("PBDEC").contains(message->type())) throw;
        relay_.refuse(made_up("unknown", policy::Refusal("08P01", error.what())));
      }
    }
  }
}

// Waits for the client's next message, and then for a connection. False if the client says goodbye.
Task<bool> Conversation::regain_engine() {
  while (client_.received().empty()) co_await client_.receive();
  const char type = client_.received().front();
  if (type == 'X') co_return false;
  if (std::string_view("Hdcf").contains(type)) {  // nothing is under way to act on
    co_await client_.read_message(max_message);
    co_await lease_.settle();
    co_return true;
  }
  relay_.activity.admit(type);
  std::optional<policy::Refusal> refusal = co_await lease_.regain();
  planner_.doubt_style();
  if (refusal && !lease_.is_held()) {
    co_await refuse_without_engine(std::move(*refusal));
  } else if (refusal) {
    relay_.refuse(made_up("unknown", std::move(refusal)));
    if (type != 'Q' && type != 'F') co_return true;
    co_await client_.read_message(max_message);
    relay_.sync(Reply::forward);
  }
  co_return true;
}

// As the engine would: an error ends a simple query, and skips any other message's batch.
Task<> Conversation::refuse_without_engine(policy::Refusal refusal) {
  made_up("unknown", refusal)->fail(refusal.sqlstate);
  seat_.witness.trail.write();
  wire::Report("ERROR", refusal.sqlstate, refusal.what(), refusal.hint).write(client_.output(), 'E');
  co_await client_.flush();
  Message message = co_await client_.read_message(max_message);
  const bool is_simple = message.type() == 'Q' || message.type() == 'F';
  while (!is_simple && message.type() != 'S') message = co_await client_.read_message(max_message);
  wire::Writer(client_.output(), 'Z').byte('I');
  relay_.activity.on_last_reply();
  co_await client_.flush();
  relay_.activity.on_replies_sent();
}

// No coroutine itself, since every message passes through here.
Task<> Conversation::on_message(Message message) {
  switch (message.type()) {
    case 'Q':
      return on_query(message);
    case 'P':
      return on_parse(message);
    case 'B':
      return on_bind(message);
    case 'D':
      return on_describe(message);
    case 'E':
      return on_execute(message);
    case 'F':
      return on_function_call(message);
    case 'C':
      on_close(message);
      break;
    case 'H':
      wire::Writer(relay_.out(), 'H');
      break;
    case 'd':  // the rest of a COPY that has failed
    case 'c':
    case 'f':
      break;
    default:
      throw wire::ProtocolError(
          fmt::format("invalid frontend message type {}", static_cast<unsigned char>(message.type())));
  }
  return []() -> Task<> { co_return; }();
}

Task<> Conversation::end_batch() {
  if (runner_.has_epilogue()) {
    relay_.sync(Reply::internal);
    co_await relay_.settle();
    if (relay_.status() == 'I') co_await runner_.epilogue();
    if (relay_.status() == 'E') schema_.doubt();
  }
  relay_.sync(Reply::forward);
}

Task<> Conversation::wind_up() {
  // The engine would go on with what it has been sent, out of sight. On another host the id is a stranger's.
  const bool is_same_host = relay_.link.key.turn == seat_.jurisdiction.engine.turn();
  if (is_same_host && (!relay_.is_idle() || runner_.has_epilogue())) {
    co_await seat_.jurisdiction.workers.run(
        [&] { seat_.jurisdiction.maintenance.terminate({seat_.process}); });
  }
  co_await runner_.epilogue();
}

ExecutionPointer Conversation::execution_of(StatementPointer statement) const {
  return std::make_shared<Execution>(seat_.witness, std::move(statement));
}

// For what has no SQL text that could be read.
ExecutionPointer Conversation::made_up(std::string action, std::optional<policy::Refusal> refusal) const {
  policy::Plan plan{{.action = std::move(action), .shape = "?"}};
  plan.refusal = std::move(refusal);
  return execution_of(std::make_shared<Statement>(Statement{{}, planner_.made_up(std::move(plan))}));
}

}  // namespace trias::proxy
