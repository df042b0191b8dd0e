// The traffic with the engine. Each request that is sent is queued with what is to become of its reply, so
// pipelining stays right when Trias adds messages of its own.
#pragma once

#include <deque>
#include <initializer_list>

#include "proxy/govern/database.hpp"
#include "proxy/govern/roster.hpp"
#include "proxy/observe/activity.hpp"
#include "proxy/pool/habits.hpp"
#include "proxy/pool/link.hpp"
#include "proxy/session/ledger.hpp"
#include "proxy/session/reports.hpp"
#include "proxy/session/sealed_values.hpp"
#include "proxy/wire/signal.hpp"

namespace trias::proxy {

inline constexpr std::size_t max_message = std::size_t{1} << 30;
inline constexpr std::string_view own_name = "trias internal";  // of Trias's statement and portal

// The engine has reported an error, and skips everything up to the next Sync.
struct Aborted : std::exception {};

struct Request {
  enum class Kind : std::uint8_t {
    parse,
    bind,
    describe,
    execute,
    close_statement,
    close_portal,
    query,
    query_end,
    sync
  };
  enum class Reply : std::uint8_t {
    forward,
    unasked,   // the client expects no acknowledgement, but does expect rows
    held,      // the command's tag is kept back
    internal,  // only an error reaches the client
    made_up,   // the acknowledgement is replaced by a CommandComplete, whose tag is `name`
  };
  Kind kind;
  Reply reply = Reply::forward;
  ExecutionPointer execution;
  std::string name;
};

class Relay {
 public:
  using Kind = Request::Kind;
  using Reply = Request::Reply;

  Relay(wire::Channel& client, Link& connection, Witness& witness, const Database& database,
        SealedValues values);

  // Runs until either connection fails, or until the engine says anything after pause().
  wire::Task<> carry_replies();
  void pause() { is_paused_ = true; }
  // The client's next message is awaited, and Trias has nothing of its own to finish.
  void await_client(bool is_awaited) {
    awaits_client_ = is_awaited;
    if (reports_rest && is_at_rest()) on_rest();
  }
  bool is_at_rest() const {
    return awaits_client_ && awaits_engine_ && status_ == 'I' && queue_.empty() && !batch_has_requests_ &&
           !skipping_ && link.channel->received().empty();
  }
  void on_parameter(std::string_view name, std::string_view value);

  // Append a message to out(), then say what it was.
  std::string& out() { return link.channel->output(); }
  void expect(Request request);
  void sync(Reply reply);
  wire::Task<> flush();
  // Waits for every reply. drain() then throws Aborted if the batch has failed.
  wire::Task<> settle();
  wire::Task<> drain();

  // Runs Trias's own SQL, with binary parameters, and gives the first value of its result, in binary.
  wire::Task<std::string> ask(std::string sql, ExecutionPointer on_behalf_of,
                              std::vector<std::string> parameters = {});
  // The same, but leaves no transaction open that the client didn't have.
  wire::Task<std::string> probe(std::string sql, ExecutionPointer on_behalf_of,
                                std::vector<std::string> parameters = {});
  // Fails the batch, and the transaction, with the execution's refusal.
  void refuse(ExecutionPointer execution, std::string_view statement_name = own_name);
  void forget_statement(std::string_view name);
  void complete(ExecutionPointer execution, std::string tag);

  // After a COPY FROM STDIN has been sent, passes the client's data on. With `owes_sync` the client, who sent
  // a simple query, is owed ReadyForQuery as soon as the engine fails.
  wire::Task<> carry_copy(Execution& copy, bool owes_sync);
  void abandon_copy();
  // After an error. Does nothing unless `owns_block`.
  void roll_back_own_block();

  std::uint64_t batch() const { return batches_sent_ + 1; }
  std::uint64_t finished_batch() const { return batches_finished_; }
  bool is_idle() const { return queue_.empty(); }
  bool is_batch_empty() const { return !batch_has_requests_; }
  bool has_batch_run() const { return batch_has_run_; }
  bool is_skipping() const { return skipping_; }
  bool is_between_messages() const { return unstreamed_ == 0; }
  bool is_closed() const { return closed_; }
  bool is_running(const Sought& sought) const;
  char status() const { return status_; }  // as the last ReadyForQuery gave it
  const std::string& held_tag() const { return held_tag_; }
  const std::string& described_columns() const { return described_columns_; }

  struct Settings {
    std::string client_encoding;
    std::string server_encoding;
    bool standard_strings = true;
  };
  Settings settings;
  bool owns_block = false;  // the open transaction block is not the client's
  SealedValues sealed;
  std::shared_ptr<const policy::Catalog> catalog;  // the session's own, or null
  Ledger<Statement> statements;
  Ledger<Execution> portals;
  Link& link;  // another one after a move
  Habits habits;
  bool has_moved = false;  // so the engine may lack some of the statements
  bool reports_rest = false;
  std::function<void()> on_rest;
  Activity activity;

 private:
  void send_own(std::string_view sql, const ExecutionPointer& on_behalf_of,
                const std::vector<std::string>& parameters);
  void take_replies();
  [[noreturn]] void give_up(bool can_explain);
  void note_rows_sent();
  void blame_commit();
  void on_message(wire::Message message);
  void on_notice(wire::Message message);
  void on_acknowledgement(wire::Message message);
  void on_description(wire::Message message);
  void on_parameter_types(wire::Message message);
  void on_sealed_data(Execution& execution, wire::Message message);
  void send_copy_data(Execution& copy, wire::Message message);
  void on_completion(wire::Message message);
  void on_error(wire::Message message);
  void on_ready(wire::Message message);
  void confirm_effect(const ExecutionPointer& execution);
  void pass(wire::Message message) { client_.output() += message.bytes; }
  Reply reply() const { return queue_.empty() ? Reply::forward : queue_.front().reply; }
  Execution* opener() const;
  bool has_slots() const { return catalog && !catalog->slots.empty(); }
  Request& front();
  ReportSource source(const Regime& regime) const;
  wire::Task<> await_change();

  wire::Channel& client_;
  Witness& witness_;
  const Database& database_;
  wire::Signal changed_;
  std::deque<Request> queue_;

  std::uint64_t batches_sent_ = 0;
  std::uint64_t batches_finished_ = 0;
  std::size_t statements_when_swept_ = 0;
  std::size_t portals_when_swept_ = 0;
  std::size_t unstreamed_ = 0;  // bytes still to come of a row that is passed on in pieces
  std::int64_t rows_ = 0;       // passed on since the last statement ended
  char status_ = 'I';
  bool batch_has_requests_ = false;
  bool batch_has_run_ = false;
  bool skipping_ = false;
  bool copying_ = false;
  bool sync_on_error_ = false;
  bool flushing_ = false;
  bool closed_ = false;
  bool awaits_client_ = false;
  bool awaits_engine_ = false;
  bool is_paused_ = false;
  bool has_unnamed_statement_ = false;

  std::optional<policy::CopyStream> sealing_copy_;
  std::optional<policy::CopyStream> opening_copy_;
  std::shared_ptr<Statement> last_run_;  // in this batch
  std::string answer_;
  std::string held_tag_;
  std::string described_columns_;
};

}  // namespace trias::proxy
