#include "proxy/session/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/decide/outline.hpp"
#include "policy/install/install.hpp"
#include "policy/install/slots.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::proxy {
namespace {

using policy::Effect;
using policy::Refusal;
using wire::Task;

constexpr std::size_t max_key_bytes = 16 << 10;
constexpr std::size_t max_plan_bytes = 1 << 20;  // for each session
constexpr std::size_t plan_overhead = 1 << 10;

// These need nothing asked of the engine first, and some would fail if anything were.
bool only_steers(const policy::Tokens& tokens) {
  return tokens.size() == 0 ||
         policy::is_one_of(tokens, 0,
                           {"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release",
                            "set", "reset", "show", "lock", ";"});
}

bool only_defines(const policy::Tokens& tokens) {
  return policy::is_one_of(tokens, 0, {"alter", "drop", "grant", "revoke", "comment"}) ||
         (tokens.is(0, "create") &&
          (policy::is_one_of(tokens, 1, {"or", "function", "procedure", "view", "type"}) ||
           !tokens.is(policy::clause_end(tokens, 1, {"as"}), "as")));
}

bool only_steers(const policy::Plan& plan) {
  return plan.effect == Effect::begins || plan.effect == Effect::ends || plan.effect == Effect::setting;
}

}  // namespace

bool is_ascii(std::string_view text) {
  unsigned char all = 0;
  for (const char byte : text) all |= static_cast<unsigned char>(byte);
  return all < 0x80;
}

Planner::Planner(const Seat& seat, SchemaWork& schema, WatchWork& watch, bool may_have_end_user)
    : seat_(seat),
      schema_(schema),
      watch_(watch),
      regime_(seat.database.regime()),
      catalog_(regime_->catalog),
      end_user_in_doubt_(may_have_end_user) {
  start_epoch();
}

bool Planner::is_plain(std::string_view text) { return is_ascii(text) && !text.contains('\\'); }

// The engine reports a change only with ReadyForQuery.
Task<> Planner::settle_settings() {
  Relay& relay = seat_.relay;
  if (!relay.is_idle()) co_await relay.drain();
  if (!relay.has_batch_run()) co_return;
  relay.settings.client_encoding = co_await relay.ask("SHOW client_encoding", nullptr);
  const std::string standard = co_await relay.ask("SHOW standard_conforming_strings", nullptr);
  relay.settings.standard_strings = standard == "on";
}

Task<std::string> Planner::convert(std::string_view text, std::string from, std::string to) {
  const Relay::Settings& settings = seat_.relay.settings;
  const bool engine_converts = !policy::is_one_of(settings.client_encoding, {"UTF8", "SQL_ASCII"}) &&
                               settings.server_encoding != "SQL_ASCII";
  if (!engine_converts || is_ascii(text)) co_return std::string(text);
  std::string converted;
  co_await seat_.jurisdiction.workers.run([&] {
    try {
      converted = seat_.jurisdiction.maintenance.convert(text, from, to);
    } catch (const EngineError& error) {
      throw Refusal(error.sqlstate, error.what());
    }
  });
  co_return converted;
}

Task<std::string> Planner::decode(std::string_view text) {
  co_await settle_settings();
  co_return co_await convert(text, seat_.relay.settings.client_encoding, "UTF8");
}

void Planner::start_epoch() {
  ++epoch_;
  plans_.clear();
  plan_bytes_ = 0;
  seat_.relay.catalog = catalog_;
  has_trusted_slots_ = catalog_ && std::ranges::any_of(catalog_->slots, [](const auto& entry) {
                         return entry.second.trusted;
                       });
  const Account& account = seat_.account;
  subject_.emplace(*regime_->law->policy, account.name, account.role, account.claimed,
                   seat_.witness.end_user);
}

void Planner::follow_regime() {
  bool changed = false;
  if (seat_.database.serial() != regime_->serial) {
    const std::shared_ptr<const Regime> next = seat_.database.regime();
    changed = next->law != regime_->law || next->rules != regime_->rules;
    regime_ = next;
    if (regime_->flux.empty()) awaited_flux_.clear();
  }
  const bool has_own = schema_.catalog() && regime_->catalog;
  const std::shared_ptr<const policy::Catalog>& catalog = has_own ? schema_.catalog() : regime_->catalog;
  if (changed || catalog != catalog_ || watch_.list(*regime_) != watchlist_) {
    catalog_ = catalog;
    watchlist_ = watch_.list(*regime_);
    start_epoch();
  }
  const Relay& relay = seat_.relay;
  if (relay.is_idle() && relay.is_batch_empty() && relay.status() == 'I') {
    snapshot_generation_ = generation();
    may_hold_locks_ = false;
  }
}

std::int64_t Planner::generation() const {
  return regime_->law->version + (catalog_ ? catalog_->conversions : 0);
}

bool Planner::needs_admission() const { return has_trusted_slots_ && !seat_.relay.link.is_admitted; }

// Before any statement of the client's: until then the engine would take sealed bytes from it.
Task<> Planner::admit() {
  // After a restart the engine has no keys until this has noticed.
  co_await seat_.jurisdiction.workers.run([&] { seat_.database.refresh(); });
  const bool was_empty = seat_.relay.is_batch_empty();
  co_await seat_.run_as_control(std::string(policy::admission_script), {}, nullptr);
  if (was_empty) seat_.relay.sync(Request::Reply::internal);
  seat_.relay.link.is_admitted = true;
}

Task<> Planner::learn_style() {
  Relay& relay = seat_.relay;
  const bool between_batches = relay.is_batch_empty();
  policy::ValueStyle& style = relay.sealed.style;
  style.date_style = co_await relay.ask("SHOW datestyle", nullptr);
  style.time_zone = co_await relay.ask("SHOW timezone", nullptr);
  const std::string bytea_output = co_await relay.ask("SHOW bytea_output", nullptr);
  const std::string digits = co_await relay.ask("SHOW extra_float_digits", nullptr);
  style.escapes_bytea = bytea_output == "escape";
  style.extra_float_digits = std::stoi(digits);
  if (between_batches) relay.sync(Request::Reply::internal);
  style_in_doubt_ = !between_batches && style_may_revert_;
  style_may_revert_ = style_may_revert_ && !(between_batches && relay.status() == 'I');
}

bool Planner::is_behind(bool steers) {
  follow_regime();
  if (steers) return false;
  must_look_ =
      must_look_ || ((catalog_ || watchlist_) && seat_.database.take_turn_to_look(Database::Clock::now()));
  return must_look_ || needs_admission() || end_user_in_doubt_ || !regime_->failure.empty() ||
         (schema_.is_open() && !schema_.catalog());
}

// A script of DDL doesn't read the list again after each statement. The audit administrator reads no tables,
// and must be able to take back a rule in any case.
bool Planner::lacks_watchlist(bool touches_rows) const {
  return watch_.is_behind(*regime_) && (touches_rows || !watchlist_) &&
         seat_.account.role != policy::AdminRole::audit;
}

Task<> Planner::catch_up() {
  if (const bool failed = !regime_->failure.empty(); std::exchange(must_look_, false) || failed) {
    co_await seat_.jurisdiction.workers.run(
        [&] { failed ? seat_.database.refresh() : seat_.database.look(); });
  }
  if (end_user_in_doubt_) co_await learn_end_user();
  if (schema_.is_open()) co_await schema_.open(nullptr);
  follow_regime();
  if (needs_admission()) co_await admit();
  follow_regime();
  if (regime_->failure.empty()) co_return;
  throw Refusal("58000", "Trias can't confirm that the policy holds in this database: " + regime_->failure,
                "Try again shortly.");
}

Task<> Planner::learn_end_user() {
  Relay& relay = seat_.relay;
  const bool between_batches = relay.is_batch_empty();
  std::string name = co_await relay.probe("SHOW trias.end_user", nullptr);
  if (!is_ascii(name)) name = co_await decode(name);
  // In the middle of a batch it may be a transaction's own setting, which ends unannounced.
  end_user_in_doubt_ = !between_batches && end_user_may_revert_;
  end_user_may_revert_ = end_user_may_revert_ && !(between_batches && relay.status() == 'I');
  const auto& users = regime_->law->policy->users;
  const bool matters =
      name != seat_.witness.end_user && (users.contains(name) || users.contains(seat_.witness.end_user));
  seat_.witness.end_user = std::move(name);
  if (matters) start_epoch();
}

bool Planner::is_ambiguous(std::string_view name) const {
  return (catalog_ && catalog_->ambiguous.contains(name)) ||
         (watchlist_ && watchlist_->ambiguous.contains(name));
}

Task<policy::Schemas> Planner::resolve_ambiguous_names() {
  policy::NameSet names;
  for (std::size_t index = 0; index < tokens_.size(); ++index) {
    if (!tokens_.is_name(index) || !is_ambiguous(tokens_.spelling(index))) continue;
    if (!tokens_.is(index - 1, ".")) names.emplace(tokens_.spelling(index));
    if (tokens_.spelling(index - 2) == "pg_temp") names.emplace();
  }
  policy::Schemas schemas;
  for (const std::string& name : names) {
    const std::string found =
        name.empty() ? std::string("pg_catalog.pg_my_temp_schema()")
                     : fmt::format(
                           "(SELECT relnamespace FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) "
                           "pg_catalog.to_regclass(pg_catalog.quote_ident({})))",
                           policy::quote_literal(name));
    const std::string sql =
        "SELECT pg_catalog.convert_to(nspname, 'UTF8') FROM pg_catalog.pg_namespace WHERE oid "
        "OPERATOR(pg_catalog.=) " +
        found;
    std::string schema = co_await seat_.relay.probe(sql, nullptr);
    if (!schema.empty()) schemas.emplace(name, std::move(schema));
  }
  co_return schemas;
}

const Flux* Planner::flux_in_the_way(const policy::Plan& plan) const {
  if (only_steers(plan) || schema_.catalog()) return nullptr;
  for (const auto& [process, flux] : regime_->flux) {
    if (flux.holds == Flux::Holds::newcomers && may_hold_locks_) continue;
    if (!awaited_flux_.contains(flux.serial) && policy::first_common(plan.names, flux.names) != nullptr)
      return &flux;
  }
  return nullptr;
}

// The wait is in the engine, which can then detect a deadlock, cancel it, or time it out.
Task<> Planner::await_flux(std::uint64_t serial) {
  co_await seat_.relay.probe(std::string(policy::await_schema_query()), nullptr);
  co_await seat_.jurisdiction.workers.run([&] { seat_.database.refresh(); });
  awaited_flux_.insert(serial);
}

bool Planner::doubts_snapshot(const policy::Plan& plan) const {
  return plan.sensitive && !plan.refusal && snapshot_generation_ != generation();
}

// Row security reads clearances from the transaction's snapshot.
Task<> Planner::confirm_snapshot() {
  const std::int64_t current = generation();
  const std::string seen = co_await seat_.run_as_control(
      {}, "SELECT policy_version + conversions FROM trias_private.state", nullptr);
  if (seen.empty() || std::stoll(seen) < current) {
    throw Refusal("40001", "the policy or a key has changed since this transaction took its snapshot",
                  "Run the transaction again.");
  }
  snapshot_generation_ = current;
}

Planner::PlanPointer Planner::complete(policy::Plan plan) const {
  for (const std::size_t number : regime_->rules->general(seat_.account.name, plan.actions))
    plan.footprint.certain.insert(number);
  return std::make_shared<const policy::Plan>(std::move(plan));
}

Decision Planner::decision_on(PlanPointer plan) const {
  const bool has_rules = !plan->footprint.certain.empty() || !plan->footprint.possible.empty();
  return {.plan = std::move(plan),
          .rules = has_rules ? regime_->rules : nullptr,
          .policy_version = regime_->law->version};
}

Planner::PlanPointer Planner::plan_for(const policy::Schemas& schemas) {
  key_.clear();
  const bool is_small = tokens_.size() < max_key_bytes / 4;
  if (is_small) {
    policy::append_reuse_key(key_, tokens_);
    for (const auto& [name, schema] : schemas)
      key_.append("\0\x7F", 2).append(name).append(1, '\0').append(schema);
    if (const auto known = plans_.find(key_); known != plans_.end()) return known->second;
  }
  const Law& law = *regime_->law;
  const bool has_general_rule = regime_->rules->has_general(seat_.account.name);
  PlanPointer plan = complete(
      policy::decide(tokens_, {*law.policy, *subject_, *seat_.jurisdiction.builtins, law.protected_databases,
                               catalog_.get(), schemas, watchlist_.get(), has_general_rule}));
  seat_.relay.habits.note_names(plan->names);
  if (plan->reusable && is_small) {
    plan_bytes_ += key_.size() + plan->shape.size() + plan_overhead;
    if (plan_bytes_ > max_plan_bytes) {
      plans_.clear();
      plan_bytes_ = 0;
    }
    plans_.emplace(key_, plan);
  }
  return plan;
}

policy::EditedText Planner::edit(const policy::Plan& plan) {
  if (!plan.sealing) return plan.edits.apply(tokens_);
  if (!policy::is_one_of(seat_.relay.settings.client_encoding, {"UTF8", "SQL_ASCII"})) {
    throw policy::unsupported(
        "with an engine that has no keys, encrypted columns are read and written in UTF8 only",
        "Set client_encoding to UTF8.");
  }
  return seat_.relay.sealed.seal_literals(plan, tokens_).apply(tokens_);
}

Task<Decision> Planner::decide_tokens(std::string& text) {
  const Relay::Settings& settings = seat_.relay.settings;
  const bool steers = only_steers(tokens_);
  for (;;) {
    if (is_behind(steers)) co_await catch_up();
    if (!steers && lacks_watchlist(!only_defines(tokens_))) {
      co_await watch_.catch_up(catalog_);
      continue;
    }
    const std::uint64_t serial = regime_->serial;
    policy::Schemas schemas;
    if (!steers &&
        ((catalog_ && !catalog_->ambiguous.empty()) || (watchlist_ && !watchlist_->ambiguous.empty())))
      schemas = co_await resolve_ambiguous_names();
    Decision decision = decision_on(plan_for(schemas));
    decision.epoch = epoch_;
    decision.generation = generation();
    decision.schemas = std::move(schemas);
    const policy::Plan& plan = *decision.plan;
    if (const Flux* flux = flux_in_the_way(plan)) {
      co_await await_flux(flux->serial);
      continue;
    }
    if (doubts_snapshot(plan)) co_await confirm_snapshot();
    if (plan.refusal) co_return decision;
    if (doubts_style(plan)) co_await learn_style();
    if (!plan.edits.empty() || plan.sealing) decision.edited = edit(plan);
    if (plan.route == policy::Route::roles || plan.route == policy::Route::audit_rule) {
      decision.outgoing = "";  // the engine never sees it, nor its password
    } else if (settings.client_encoding != "UTF8") {
      const std::string_view whole = decision.edited ? decision.edited->text : text;
      if (!is_ascii(whole)) decision.outgoing = co_await convert(whole, "UTF8", settings.client_encoding);
    }
    if (seat_.database.serial() != serial) continue;
    may_hold_locks_ = may_hold_locks_ || plan.sensitive;
    co_return decision;
  }
}

Task<Decision> Planner::decide(std::string& text) {
  try {
    const bool standard_strings = seat_.relay.settings.standard_strings;
    tokens_.scan(text, standard_strings);
    if (tokens_.irregular()) {
      text = policy::with_plain_names(tokens_);
      tokens_.scan(text, standard_strings);
    }
    co_return co_await decide_tokens(text);
  } catch (const Refusal& refusal) {
    co_return refused(refusal);
  } catch (const Aborted&) {
    const auto statement = std::make_shared<Statement>(Statement{{}, refused({"25P02", ""})});
    Execution(seat_.witness, statement).fail("25P02");
    throw;
  }
}

Decision Planner::refused(const Refusal& refusal) {
  policy::Plan plan{policy::outline_of(tokens_, policy::Mentions(tokens_))};
  plan.make_lists();
  plan.refusal = refusal;
  return made_up(std::move(plan));
}

Decision Planner::made_up(policy::Plan plan) const { return decision_on(complete(std::move(plan))); }

bool Planner::is_current(const Decision& decision) {
  const policy::Plan& plan = *decision.plan;
  const bool holds = !is_behind(only_steers(plan)) && decision.epoch == epoch_ && decision.schemas.empty() &&
                     (only_steers(plan) || !lacks_watchlist(true)) && !doubts_snapshot(plan) &&
                     !doubts_style(plan) && flux_in_the_way(plan) == nullptr;
  may_hold_locks_ = may_hold_locks_ || (holds && plan.sensitive);
  return holds;
}

bool Planner::is_outlawed(const Execution& portal) {
  follow_regime();
  if (portal.policy_version() == regime_->law->version || !catalog_) return false;
  return std::ranges::any_of(portal.subject->plan().names, [&](const std::string& name) {
    return catalog_->is_sensitive(name) || catalog_->privileged.contains(name);
  });
}

void Planner::note_run(const policy::Plan& plan) {
  watch_.note_run(plan, *regime_);
  if (plan.may_set_end_user) end_user_in_doubt_ = end_user_may_revert_ = true;
  if (plan.imports_snapshot) snapshot_generation_ = -1;
  const bool sets = (plan.effect == Effect::setting && plan.action != "show") || plan.may_set_end_user;
  style_may_revert_ = style_may_revert_ || sets;
  if (sets || (plan.effect == Effect::ends && style_may_revert_)) style_in_doubt_ = true;
  if (plan.effect != Effect::ends) return;
  end_user_in_doubt_ = end_user_in_doubt_ || end_user_may_revert_;
  schema_.doubt();
}

}  // namespace trias::proxy
