// Gathers what a decision depends on (the regime, the end user, what names and bytes mean to the engine just
// now), and remembers decisions by the statement's shape.
#pragma once

#include <unordered_map>

#include "policy/decide/decide.hpp"
#include "proxy/session/schema_work.hpp"
#include "proxy/session/watch_work.hpp"

namespace trias::proxy {

bool is_ascii(std::string_view text);

class Planner {
 public:
  Planner(const Seat& seat, SchemaWork& schema, WatchWork& watch, bool may_have_end_user);

  // Whether the engine would read this text alike under any settings.
  static bool is_plain(std::string_view text);
  // Learns the settings that statements still under way may have changed.
  wire::Task<> settle_settings();
  // To UTF-8. Throws a Refusal.
  wire::Task<std::string> decode(std::string_view text);

  // The statement must be queued before anything else is awaited: see Roster::running.
  wire::Task<Decision> decide(std::string& text);
  bool is_current(const Decision& decision);
  // Whether a cursor or portal of an older policy could show what this one hides.
  bool is_outlawed(const Execution& portal);
  void note_run(const policy::Plan& plan);
  // The settings by which the proxy reads and writes the values that it seals and opens.
  bool doubts_style(const policy::Plan& plan) const { return plan.sealing && style_in_doubt_; }
  wire::Task<> learn_style();
  void doubt_style() { style_in_doubt_ = true; }

  bool minds_transaction_end() const { return end_user_may_revert_ || schema_.is_open() || watch_.is_open(); }

  bool is_protected() const { return catalog_ != nullptr; }
  const policy::Subject& subject() const { return *subject_; }
  Decision made_up(policy::Plan plan) const;

 private:
  using PlanPointer = std::shared_ptr<const policy::Plan>;

  void follow_regime();
  void start_epoch();
  bool is_behind(bool only_steers);
  bool lacks_watchlist(bool touches_rows) const;
  bool is_ambiguous(std::string_view name) const;
  PlanPointer complete(policy::Plan plan) const;
  Decision decision_on(PlanPointer plan) const;
  wire::Task<> catch_up();
  bool needs_admission() const;
  wire::Task<> admit();
  wire::Task<> learn_end_user();
  std::int64_t generation() const;
  wire::Task<policy::Schemas> resolve_ambiguous_names();
  const Flux* flux_in_the_way(const policy::Plan& plan) const;
  wire::Task<> await_flux(std::uint64_t serial);
  bool doubts_snapshot(const policy::Plan& plan) const;
  wire::Task<> confirm_snapshot();
  wire::Task<std::string> convert(std::string_view text, std::string from, std::string to);
  PlanPointer plan_for(const policy::Schemas& schemas);
  wire::Task<Decision> decide_tokens(std::string& text);
  policy::EditedText edit(const policy::Plan& plan);
  Decision refused(const policy::Refusal& refusal);

  const Seat& seat_;
  SchemaWork& schema_;
  WatchWork& watch_;
  std::shared_ptr<const Regime> regime_;
  std::shared_ptr<const policy::Catalog> catalog_;
  std::shared_ptr<const policy::Watchlist> watchlist_;
  std::optional<policy::Subject> subject_;
  std::uint64_t epoch_ = 0;

  bool must_look_ = false;
  bool end_user_in_doubt_;
  bool end_user_may_revert_ = false;
  bool style_in_doubt_ = true;
  bool style_may_revert_ = false;
  bool has_trusted_slots_ = false;
  bool may_hold_locks_ = false;           // on protected tables
  std::int64_t snapshot_generation_ = 0;  // the oldest that the transaction's snapshot may show
  std::set<std::uint64_t> awaited_flux_;

  policy::Tokens tokens_;
  std::string key_;
  std::unordered_map<std::string, PlanPointer> plans_;
  std::size_t plan_bytes_ = 0;
};

}  // namespace trias::proxy
