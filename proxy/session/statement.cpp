#include "proxy/session/statement.hpp"

#include <charconv>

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

Execution::Execution(const Witness& witness, std::shared_ptr<Statement> client_statement)
    : statement(std::move(client_statement)),
      subject(statement),
      refusal(statement->plan().refusal),
      witness_(witness),
      plan_(statement->decision.plan),
      policy_version_(statement->decision.policy_version) {}

// A portal that was never run has nothing to show, but one that was may have.
Execution::~Execution() { finish({.outcome = is_sent ? audit::Outcome::unknown : audit::Outcome::ok}); }

void Execution::begin() {
  if (is_begun_ || plan_->shape.empty()) return;
  const policy::Plan& real = subject->plan();
  audit::Intent intent =
      witness_.intent(real.effect == policy::Effect::prepare ? plan_->action : real.action, policy_version_);
  intent.objects = real.objects;
  intent.statement = statement->text.empty() ? real.shape : plan_->shape;
  try {
    sequence_ = witness_.log.begin(intent);
    is_begun_ = true;
    start_ = std::chrono::steady_clock::now();
  } catch (const audit::WriteError&) {
    refusal.emplace("58030", "the audit log can't be written, so no statement may run",
                    "The server's own log gives the cause.");
  }
}

void Execution::succeed(std::string_view command_tag) {
  audit::Result result{.outcome = audit::Outcome::ok};
  const std::string_view count = command_tag.substr(command_tag.rfind(' ') + 1);
  std::from_chars(count.data(), count.data() + count.size(), result.rows);
  finish(result);
}

void Execution::fail(std::string_view sqlstate, std::string_view denial) {
  if (!is_finished_) begin();
  const bool denied = !denial.empty() || sqlstate == "42501";
  finish({.outcome = denied ? audit::Outcome::denied : audit::Outcome::error,
          .sqlstate = sqlstate,
          .reason = denial});
}

void Execution::finish(audit::Result result) {
  if (!is_begun_ || std::exchange(is_finished_, true)) return;
  result.duration =
      std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start_);
  witness_.log.finish(sequence_, result);
}

}  // namespace trias::proxy
