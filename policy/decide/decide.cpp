#include "policy/decide/decide.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/decide/calls.hpp"
#include "policy/decide/citus.hpp"
#include "policy/decide/ddl.hpp"
#include "policy/decide/outline.hpp"
#include "policy/decide/overseers.hpp"
#include "policy/decide/queries.hpp"
#include "policy/decide/watching.hpp"
#include "policy/rewrite/introspection.hpp"
#include "policy/rewrite/statistics.hpp"
#include "policy/rewrite/system_catalogs.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// A longer statement is parsed only if a decision needs it, not just to list its columns.
constexpr std::size_t max_tokens_for_columns = 2000;

bool only_steers_session(const Outline& outline) {
  switch (outline.effect) {
    case Effect::none:
      return is_one_of(outline.action, {"listen", "unlisten", "notify", "lock", "checkpoint", "discard"});
    case Effect::prepare:
    case Effect::execute:
    case Effect::declare:
      return false;
    default:
      return true;
  }
}

bool is_watched(const Catalog& catalog, std::string_view name) {
  return catalog.is_sensitive(name) || catalog.privileged.contains(name) || catalog.indirect.contains(name) ||
         catalog.citus_functions.contains(name) || catalog.links.contains(name) || is_statistics_view(name) ||
         may_show_slots(catalog, name) || may_show_defaults(catalog, name) || may_show_own_objects(name) ||
         is_one_of(name, {"create", "execute", "attstattarget"});
}

// Roles, databases and files lie outside any one database.
bool reaches_beyond_database(const Tokens& tokens) {
  if (is_one_of(tokens, 0, {"create", "alter", "drop"}))
    return is_one_of(tokens, 1, {"role", "user", "group", "database"});
  if (is_one_of(tokens, 0, {"grant", "revoke"})) return !tokens.is(clause_end(tokens, 1, {"on"}), "on");
  return tokens.is(0, "copy");
}

// pg_dump would fail on tables that it may not read. It passes over schemas whose names start with pg_.
void hide_schemas_from_dump(const Tokens& tokens, Plan& plan) {
  if (!plan.shape.starts_with("SELECT n.tableoid, n.oid, n.nspname,") ||
      !plan.shape.ends_with("FROM pg_namespace n"))
    return;
  constexpr std::size_t name = 9;
  plan.edits.replace(
      name, name_end(tokens, name),
      fmt::format("CASE WHEN n.nspname IN ('trias', 'trias_private') AND {} THEN 'pg_' || n.nspname "
                  "ELSE n.nspname END AS nspname",
                  is_installed_sql));
}

class Decider {
 public:
  Decider(const Tokens& tokens, const Mentions& mentions, const Context& context, Plan& plan)
      : tokens_(tokens), mentions_(mentions), context_(context), plan_(plan) {}

  void decide() {
    if (tokens_.size() == 0) return;
    if (is_one_of(tokens_, 0, {"audit", "noaudit"})) return route_audit_rule();
    const bool steers = only_steers_session(plan_);
    const bool queries = !steers && is_query(plan_.action);
    plan_.reusable = steers || queries;
    plan_.is_routine = plan_.reusable && !plan_.actions.contains("create table") && !locks_protected();
    if (context_.catalog != nullptr) note_cascades();
    if (context_.watchlist != nullptr || context_.has_general_rule) check_nested_execute();
    hide_schemas_from_dump(tokens_, plan_);
    if (context_.watchlist != nullptr) watch_names(tokens_, mentions_, context_, plan_);
    const ProbeNeeds probes = steers ? ProbeNeeds() : trace_rows();
    if (plan_.action == "select" && context_.catalog == nullptr) hide_leftovers();
    if (!steers) check_closed_functions(mentions_, !queries && plan_.action != "copy");
    const bool oversees =
        context_.subject.role() == AdminRole::security || context_.subject.role() == AdminRole::audit;
    if (!oversees && !reaches_beyond_database(tokens_) && (steers || !needs_parsing(queries))) return;

    const Node statement = parsed();
    if (!statement) return;
    if (oversees) check_overseer(statement, mentions_, context_);
    decide_parsed(statement, steers, queries, probes);
  }

 private:
  Node parsed() {
    if (!tree_) tree_.emplace(tokens_);
    const std::vector<Node> statements = tree_->statements();
    if (statements.size() > 1)
      throw Refusal("42601", "cannot insert multiple commands into a prepared statement");
    return statements.empty() ? Node() : statements[0];
  }

  void route_audit_rule() {
    if (context_.subject.role() != AdminRole::audit) {
      throw denied("only an audit administrator may change the audit rules",
                   "What is always recorded can't be switched off by anyone.");
    }
    plan_.route = Route::audit_rule;
  }

  bool names_protected() const {
    return context_.catalog != nullptr && std::ranges::any_of(mentions_.names, [&](const std::string& name) {
             return context_.catalog->is_sensitive(name);
           });
  }

  bool locks_protected() const { return plan_.action == "lock" && names_protected(); }

  void note_cascades() {
    if (first_common(NameSet{"update", "delete", "merge"}, plan_.actions) == nullptr) return;
    for (const std::string& name : mentions_.relations) {
      for (auto [entry, end] = context_.catalog->cascades.equal_range(name); entry != end; ++entry) {
        plan_.is_routine = false;
        plan_.relations.insert(entry->second);
      }
    }
  }

  // The prepared statement would run without its rules.
  void check_nested_execute() const {
    const bool analyzes = mentions_.names.contains("analyze") || mentions_.names.contains("analyse");
    if (plan_.action != "create table" && !(plan_.action == "explain" && analyzes)) return;
    for (std::size_t index = 1; index < tokens_.size(); ++index) {
      if (!tokens_.is(index, "execute") || !tokens_.is_name(index + 1) ||
          !is_one_of(tokens_, index - 1, {"as", "analyze", "analyse", "verbose", ")"}))
        continue;
      throw unsupported("EXECUTE can't be part of another statement where audit rules apply",
                        "Write the query itself in its place.");
    }
  }

  // Before anything can be refused, so that a refusal's record is whole too.
  ProbeNeeds trace_rows() {
    const bool copies_query = plan_.action.starts_with("create") && mentions_.names.contains("as");
    if (!is_query(plan_.action) && plan_.action != "copy" && !copies_query) return {};
    const bool is_watched = context_.watchlist != nullptr &&
                            first_common(mentions_.names, context_.watchlist->relations) != nullptr;
    if (!is_watched && !names_protected()) {
      const bool is_audited = context_.has_general_rule || context_.subject.role() != AdminRole::none;
      if (!is_audited || tokens_.size() > max_tokens_for_columns) return {};
      try {
        parsed();
      } catch (const Refusal&) {  // the engine may know better
        return {};
      }
    }
    const Node statement = parsed();
    if (!statement || (copies_query && !statement.is("CreateTableAsStmt"))) return {};
    if (context_.catalog == nullptr) return watch_rows(statement, tokens_, nullptr, context_, plan_);
    const Viewer viewer{*context_.catalog, context_.subject, context_.schemas};
    return watch_rows(statement, tokens_, &viewer, context_, plan_);
  }

  // With no protected tables, there may still be the triggers of audit rules. The extension's casts outlast
  // the policy, belong to no schema, and wouldn't restore from a dump.
  void hide_leftovers() {
    if (context_.watchlist == nullptr && !plan_.shape.starts_with("SELECT tableoid, oid, castsource,"))
      return;
    if (std::ranges::none_of(mentions_.relations, may_show_own_objects)) return;
    const Catalog unprotected;
    const Viewer viewer{unprotected, context_.subject, context_.schemas};
    Rewrite rewrite(viewer, tokens_, parsed());
    rewrite.edits = std::move(plan_.edits);
    hide_own_objects(rewrite);
    plan_.edits = std::move(rewrite.edits);
  }

  bool needs_parsing(bool queries) const {
    if (context_.catalog == nullptr) return false;
    const Catalog& catalog = *context_.catalog;
    check_untainted();
    if (!queries) return true;
    check_revealing_functions(mentions_);
    const bool may_create = plan_.action != "insert" && mentions_.names.contains("into");
    return may_create || std::ranges::any_of(mentions_.names, [&](const std::string& name) {
             return is_watched(catalog, name);
           });
  }

  // Such code was made around Trias, directly on the engine.
  void check_untainted() const {
    const std::string* relation = first_common(mentions_.relations, context_.catalog->tainted);
    if (relation == nullptr || tokens_.is(0, "drop") || tokens_.is(0, "alter")) return;
    throw denied(fmt::format("using {} would run stored code that is not approved", display_name(*relation)),
                 "`trias policy plan` lists that code. Have it approved, or drop it.");
  }

  void decide_parsed(Node statement, bool steers, bool queries, const ProbeNeeds& probes) {
    if (statement.is("CopyStmt")) {
      if (statement["filename"]) {
        throw denied("COPY to or from a server's file or program is closed to clients",
                     "Use STDIN or STDOUT, as psql's \\copy does.");
      }
      if (statement["is_from"].flag()) plan_.route = Route::copy_in;
    }
    if (is_role_statement(statement)) {
      plan_.route = Route::roles;
      plan_.roles = read_role_statement(statement, tokens_, context_.subject.account());
      return require_approval(tokens_, context_, role_concern(*plan_.roles, context_), plan_);
    }
    if (is_database_statement(statement))
      return decide_database_statement(statement, tokens_, context_, plan_);
    if (context_.catalog == nullptr || steers) return;

    const Viewer viewer{*context_.catalog, context_.subject, context_.schemas};
    if (queries || is_one_of(statement.type(), {"CopyStmt", "CreateTableAsStmt"})) {
      decide_query(statement, tokens_, viewer, context_, probes, plan_);
    } else {
      decide_ddl(statement, tokens_, viewer, context_, plan_);
    }
    if (!plan_.approved) check_citus(tokens_, mentions_, context_, plan_);
    if (plan_.approved || only_names_routines(statement)) return;
    check_revealing_functions(mentions_);
    check_callers(mentions_, viewer, plan_);
  }

  const Tokens& tokens_;
  const Mentions& mentions_;
  const Context& context_;
  Plan& plan_;
  std::optional<ParseTree> tree_;
};

}  // namespace

bool is_query(std::string_view action) {
  return is_one_of(action, {"select", "insert", "update", "delete", "merge", "explain", "declare", "prepare",
                            "execute", "call"});
}

void Plan::make_lists() {
  const auto list_of = [](const NameSet& items) {
    std::string list;
    for (const std::string& item : items) list.append(item).push_back('\0');
    return list;
  };
  if (approved) footprint.policy_rules.insert("approved." + digest);
  lists = {list_of(relations),        list_of(footprint.columns),   list_of(footprint.masked),
           list_of(footprint.hidden), list_of(footprint.decrypted), list_of(footprint.policy_rules)};
}

Plan decide(const Tokens& tokens, const Context& context) {
  const Mentions mentions(tokens);
  Plan plan{outline_of(tokens, mentions)};
  try {
    Decider(tokens, mentions, context, plan).decide();
  } catch (const Refusal& refusal) {
    plan.refusal = refusal;
    plan.reusable = false;
  }
  if (!plan.digest.empty()) plan.reusable = false;
  if (is_query(plan.action)) {
    std::erase_if(plan.names, [&](const std::string& name) {
      return !mentions.relations.contains(name) && !mentions.may_call(name);
    });
  }
  plan.make_lists();
  return plan;
}

Refusal approval_refusal(std::string_view concern, std::string_view digest) {
  return denied(fmt::format("this statement {}, so it needs the security administrator's approval: {}",
                            concern, digest),
                "The policy lists that digest under `approved`. `trias policy plan --sql FILE` finds all "
                "that a script needs.");
}

void require_approval(const Tokens& tokens, const Context& context, std::string concern, Plan& plan) {
  if (concern.empty() && plan.route != Route::checked) return;
  plan.digest = statement_digest(tokens);
  plan.approved = context.policy.approved.contains(plan.digest);
  plan.concern = std::move(concern);
  if (!plan.approved && !plan.concern.empty()) throw approval_refusal(plan.concern, plan.digest);
}

}  // namespace trias::policy
