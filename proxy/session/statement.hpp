// A client's statement, and one run of it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "policy/decide/plan.hpp"
#include "proxy/engine/absence.hpp"
#include "proxy/session/trail.hpp"

namespace trias::proxy {

class Execution;

// Made afresh whenever the policy, the catalog or the session's standing has changed.
struct Decision {
  std::shared_ptr<const policy::Plan> plan;
  std::shared_ptr<const Rulebook> rules;  // null unless the plan numbers some
  std::uint64_t epoch = 0;
  std::int64_t policy_version = 0;
  std::int64_t generation = 0;  // counts policies and conversions
  policy::Schemas schemas;
  std::optional<policy::EditedText> edited;
  std::optional<std::string> outgoing;  // in the client's encoding, if that differs
};

struct Statement {
  // The characters before it, in the client's message and in the one that the engine got.
  struct Position {
    std::size_t written = 0;
    std::size_t sent = 0;
    void advance(std::string_view written_text, std::string_view sent_text);
  };
  std::string text;  // UTF-8
  Decision decision;
  Position position;

  // For one that is prepared.
  std::string parameter_types;       // as Parse gave them
  std::string columns;               // the names and types that the client was told
  std::weak_ptr<Execution> parsing;  // while the engine has yet to answer Parse
  bool came_by_sql = false;          // its text is a PREPARE
  bool is_lost = false;              // the engine's copy was closed, and no new one made
  bool is_outdated = false;          // its columns have changed

  const policy::Plan& plan() const { return *decision.plan; }
  bool seals_parameters() const { return plan().sealing && !plan().sealing->parameters.empty(); }
  std::string_view outgoing() const {
    return decision.outgoing ? *decision.outgoing : decision.edited ? decision.edited->text : text;
  }
};

// Who a session's audit records are about.
struct Witness {
  Auditor& auditor;
  bool is_administrator;
  std::string user;
  std::string end_user;
  std::string client;
  std::string application;
  std::string database;
  Trail trail{auditor};

  audit::Intent intent(std::string_view action, std::int64_t policy_version) const;
};

struct OpenedField {
  const policy::SealedColumn* column = nullptr;  // null for one that passes as it is
  policy::Format format = policy::Format::text;
};

// Leaves one audit record if it fails, or is begun and audited, and none otherwise.
class Execution {
 public:
  Execution(Witness& witness, std::shared_ptr<Statement> statement);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  // Before the engine may act on it. If the record can't be written, the statement becomes refused.
  void begin(std::string_view bind = {});
  // The engine says that a fine-grained rule has met a matching row.
  void fire(const std::shared_ptr<const Rulebook>& rules, std::string_view token, std::string_view action);
  void succeed(std::string_view command_tag);
  void fail(std::string_view sqlstate, std::string_view denial = {});

  const policy::Plan& plan() const { return *plan_; }
  // Whether the proxy must open values in what the engine sends.
  bool opens() const {
    const policy::Plan& real = subject->plan();
    return real.sealing && real.sealing->opens() && real.route == policy::Route::forward;
  }
  std::int64_t policy_version() const { return policy_version_; }

  const std::shared_ptr<Statement> statement;
  // For EXECUTE and FETCH, the statement that really runs; otherwise the same.
  std::shared_ptr<Statement> subject;
  std::optional<policy::Refusal> refusal;
  struct {
    std::shared_ptr<const policy::Plan> owner;
    std::vector<OpenedField> fields;
  } opened;
  std::shared_ptr<Execution> origin;  // the one that opened the cursor or portal that this goes on with
  bool is_commit = false;             // it stands for the implicit commit that follows its statement
  std::int64_t rows_sent = -1;
  std::string warning;                // to come before a tag that Trias makes up
  std::shared_ptr<audit::Fate> fate;  // if set, is told what becomes of its transaction
  std::unique_ptr<Absence> absence;   // from the database that it drops, until it has finished
  bool is_sent = false;
  bool defers_tag = false;     // until its transaction has committed
  std::uint64_t bound_at = 0;  // counted in reads from the client

 private:
  bool is_always_recorded() const;
  void gather_rules();
  void write_intent();
  void finish(audit::Result result);

  Witness& witness_;
  std::shared_ptr<const policy::Plan> plan_;
  std::shared_ptr<const policy::Plan> real_;  // the subject's, as it was begun
  std::shared_ptr<const Rulebook> rules_;
  std::map<std::size_t, bool> concerned_;  // rules by number, and whether each has fired
  std::string values_;                     // sealed
  std::int64_t policy_version_;
  std::uint64_t sequence_ = 0;
  bool is_begun_ = false;
  bool is_written_ = false;
  bool is_finished_ = false;
  std::chrono::steady_clock::time_point start_;
};

using ExecutionPointer = std::shared_ptr<Execution>;

}  // namespace trias::proxy
