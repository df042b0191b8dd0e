#include "proxy/session/statement.hpp"

#include <algorithm>
#include <charconv>

#include "policy/decide/decide.hpp"
#include "proxy/observe/tally.hpp"

namespace trias::proxy {

void Statement::Position::advance(std::string_view written_text, std::string_view sent_text) {
  written += policy::character_offset(written_text, written_text.size());
  sent += policy::character_offset(sent_text, sent_text.size());
}

audit::Intent Witness::intent(std::string_view action, std::int64_t policy_version) const {
  return {.user = user,
          .end_user = end_user,
          .client = client,
          .application = application,
          .database = database,
          .action = action,
          .policy_version = policy_version};
}

Execution::Execution(Witness& witness, std::shared_ptr<Statement> client_statement)
    : statement(std::move(client_statement)),
      subject(statement),
      refusal(statement->plan().refusal),
      witness_(witness),
      plan_(statement->decision.plan),
      policy_version_(statement->decision.policy_version) {}

// A portal that was never run has nothing to show, but one that was may have.
Execution::~Execution() {
  finish(is_sent ? audit::Result{.outcome = audit::Outcome::unknown}
                 : audit::Result{.outcome = audit::Outcome::ok, .transaction = audit::Fate::none});
}

bool Execution::is_always_recorded() const {
  const auto demands = [](const policy::Plan& plan) {
    return plan.sensitive || !plan.is_routine || plan.footprint.is_opaque;
  };
  const bool only_continues = statement->text.empty() && real_ != plan_;
  // A routine may have opened or prepared it, unseen.
  const bool runs_unknown =
      real_ == plan_ && (plan_->effect == policy::Effect::fetch || plan_->effect == policy::Effect::execute);
  return witness_.is_administrator || runs_unknown || demands(*real_) || (!only_continues && demands(*plan_));
}

void Execution::gather_rules() {
  rules_ = subject->decision.rules ? subject->decision.rules : statement->decision.rules;
  if (!rules_) return;
  for (const Statement* each : {statement.get(), subject.get()}) {
    if (each->decision.rules != rules_) continue;
    const policy::Footprint& footprint = each->plan().footprint;
    for (const std::size_t number : footprint.possible) concerned_.emplace(number, false);
    for (const std::size_t number : footprint.certain) concerned_[number] = true;
  }
  if (plan_->effect != policy::Effect::prepare) return;
  std::erase_if(concerned_, [&](const auto& entry) {  // it reads nothing yet
    const audit::Rule& rule = rules_->rules[entry.first];
    return rule.is_fine_grained() || !rule.covers_action("prepare");
  });
}

void Execution::begin(std::string_view bind) {
  if (plan_->shape.empty() || std::exchange(is_begun_, true)) return;
  start_ = std::chrono::steady_clock::now();
  real_ = subject->decision.plan;
  gather_rules();
  bool is_wanted = is_always_recorded();
  for (const auto& entry : concerned_) {
    const audit::Rule& rule = rules_->rules[entry.first];
    is_wanted = is_wanted || rule.covers_outcome(true);
    // Other statements can hold passwords.
    if (rule.keeps_values && values_.empty() && (policy::is_query(plan_->action) || plan_->action == "copy"))
      values_ = witness_.auditor.values.seal(statement->text, bind);
  }
  if (is_wanted) write_intent();
}

void Execution::write_intent() {
  const policy::Plan& real = *real_;
  audit::Intent intent =
      witness_.intent(real.effect == policy::Effect::prepare ? plan_->action : real.action, policy_version_);
  if (is_commit) intent.action = "commit";
  intent.objects = real.lists.objects;
  std::string reached;  // by a deferred trigger, say
  if (const auto* rule = concerned_.empty() ? nullptr : &rules_->rules[concerned_.begin()->first];
      intent.objects.empty() && rule != nullptr && rule->table)
    intent.objects = reached =
        policy::ObjectName{{}, rule->table->schema, rule->table->name}.display() + '\0';
  intent.statement = statement->text.empty() ? real.shape : plan_->shape;
  intent.columns = real.lists.columns;
  intent.masked = real.lists.masked;
  intent.hidden = real.lists.hidden;
  intent.decrypted = real.lists.decrypted;
  intent.policy_rules = real.lists.policy_rules;
  intent.has_transaction = true;
  intent.values = values_;
  try {
    sequence_ = witness_.auditor.log.begin(intent);
    is_written_ = true;
  } catch (const audit::WriteError&) {
    refusal.emplace("58030", "the audit log can't be written, so no audited statement may run",
                    "The server's own log gives the cause.");
  }
}

void Execution::fire(const std::shared_ptr<const Rulebook>& rules, std::string_view token,
                     std::string_view action) {
  if (!is_begun_ || is_finished_) return;
  const std::shared_ptr<const Rulebook>& book = rules_ ? rules_ : rules;
  const std::optional<std::size_t> number = book->number_of(token);
  if (!number) return;
  const audit::Rule& rule = book->rules[*number];
  // A row that moves between partitions is deleted and inserted.
  const auto covers_own = [&](const char* own) {
    return real_->actions.contains(own) && rule.covers_action(own);
  };
  const bool covers = rule.covers_action(action) || covers_own("update") || covers_own("merge");
  if (!covers || !rule.covers_user(witness_.user)) return;
  rules_ = book;
  concerned_[*number] = true;
  if (origin && origin->rules_ == book) origin->concerned_[*number] = true;
  if (!is_written_) write_intent();
  if (!is_written_) witness_.trail.break_off();
}

void Execution::succeed(std::string_view command_tag) {
  // A write has changed all its rows, however few were fetched.
  audit::Result result{.outcome = audit::Outcome::ok, .rows = subject->plan().only_reads ? rows_sent : -1};
  const std::string_view count = command_tag.substr(command_tag.rfind(' ') + 1);
  std::from_chars(count.data(), count.data() + count.size(), result.rows);
  finish(result);
}

void Execution::fail(std::string_view sqlstate, std::string_view denial) {
  if (is_finished_) return;
  begin();
  if (is_begun_ && !is_written_) write_intent();
  const bool denied = !denial.empty() || sqlstate == "42501";
  // A procedure may have committed part of its work.
  const bool may_commit = is_sent && (plan_->action == "call" || plan_->action == "do");
  finish({.outcome = denied ? audit::Outcome::denied : audit::Outcome::error,
          .sqlstate = sqlstate,
          .reason = denial,
          .rows = rows_sent,
          .transaction = may_commit ? audit::Fate::unknown : audit::Fate::rolled_back});
}

void Execution::finish(audit::Result result) {
  absence.reset();
  if (!is_begun_ || std::exchange(is_finished_, true)) return;
  result.duration =
      std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start_);
  if (!is_commit) count_statement(result.outcome, result.duration);
  if (!is_written_) return;
  const bool succeeded = result.outcome == audit::Outcome::ok;
  Fired fired{rules_};
  for (const auto& [number, has_fired] : concerned_) {
    // A probe speaks only once, so a later fetch may have rows that match too.
    const bool had_fired = origin && origin->rules_ == rules_ && origin->concerned_[number];
    // With the outcome unknown, nothing says that no row matched.
    const bool fires = has_fired || had_fired || result.outcome == audit::Outcome::unknown;
    if (fires && (is_sent || !succeeded) && rules_->rules[number].covers_outcome(succeeded))
      fired.numbers.push_back(number);
  }

  result.is_dismissed = succeeded && fired.numbers.empty() && !is_always_recorded();
  const bool writes = !real_->only_reads || real_->footprint.may_write;
  witness_.trail.add({sequence_, result, std::move(fired), writes, std::move(fate)});
}

}  // namespace trias::proxy
