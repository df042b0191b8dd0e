#include "policy/decide/queries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "policy/decide/ddl.hpp"
#include "policy/decide/links.hpp"
#include "policy/rewrite/introspection.hpp"
#include "policy/sealed/flow.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

bool is_switched_on(Node option) {
  const Node value = option["arg"];
  return !value || !(is_one_of(value.text(), {"false", "off"}) || (value.is("Integer") && !value["ival"]));
}

// Every label that the policy allows, whether or not a row has it.
bool reads_every_label(const Subject& subject, const LabelScheme& labels) {
  Label highest{.level = static_cast<int>(labels.levels().size()) - 1};
  highest.catalogs.resize(labels.catalogs().size());
  std::iota(highest.catalogs.begin(), highest.catalogs.end(), 0);
  for (int group = 0; const LabelScheme::Name& name : labels.groups()) {
    if (name.parent < 0 && !subject.reads({.groups = {group}})) return false;
    ++group;
  }
  return subject.reads(highest);
}

// Anything more could read another table, which has row security of its own.
bool only_lists_columns(Node statement) {
  bool is_plain = true;
  statement.for_each_descendant([&](Node node) {
    is_plain =
        is_plain &&
        is_one_of(node.type(), {"", "CopyStmt", "DefElem", "DeclareCursorStmt", "SelectStmt", "ResTarget",
                                "ColumnRef", "RangeVar", "A_Star", "A_Const", "String"}) &&
        node["fields"].items().size() < 2;
  });
  return is_plain;
}

class Query {
 public:
  Query(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context, Plan& plan)
      : statement_(statement),
        tokens_(tokens),
        viewer_(viewer),
        context_(context),
        plan_(plan),
        rewrite_(viewer, tokens, statement) {}

  void decide(const ProbeNeeds& probes) {
    rewrite_.edits = std::move(plan_.edits);
    for (const auto& [alias, column] : probes.columns) rewrite_.references.add(alias, column);
    for (const auto& [token, inner] : probes.inner) rewrite_.conditions.emplace(token, inner.condition);
    for (const Use& use : rewrite_.uses) add(viewer_.resolve(use.range_var));
    const Relation* copied = statement_.is("CopyStmt") ? viewer_.resolve(statement_["relation"]) : nullptr;
    add(copied);
    find_parts();
    rewrite_.is_explained = statement_.is("ExplainStmt");
    if (rewrite_.is_explained) conceal_counts();
    plan_.copies_whole_table = copies_whole_table();
    if (into_) check_new_table();
    if (std::string concern = write_concern(); !concern.empty()) run_on_all_rows(std::move(concern));

    if (plan_.approved) {
      for (const Use& use : rewrite_.uses) pin_schema(viewer_, tokens_, use.range_var, rewrite_.edits);
    } else if (copied != nullptr) {
      plan_.staging = protect_copy(rewrite_, statement_, *copied);
    } else {
      if (statement_.is("CopyStmt")) pin_schema(viewer_, tokens_, statement_["relation"], rewrite_.edits);
      for (const Use& use : rewrite_.uses) {
        if (use.is_target) check_links(use, viewer_);
      }
      protect(rewrite_);
      plan_.origins = find_origins(rewrite_, statement_);
    }
    const auto needs_tracing = [&](const Relation* each) {
      return each->has_slot(false) || (plan_.approved && each->has_slot(true));
    };
    if (std::ranges::any_of(relations_, needs_tracing))
      plan_.sealing = trace_sealed_values(rewrite_, statement_, plan_.approved);
    const auto shows_defaults = [&](const Use& use) {
      return may_show_defaults(viewer_.catalog, use.range_var["relname"].text());
    };
    if (statement_.is("SelectStmt") && std::ranges::any_of(rewrite_.uses, shows_defaults))
      add_sealed_defaults(viewer_, plan_.sealing);
    // A probe that found no stand-in can't tell, so its rules fire.
    for (const auto& unplaced : rewrite_.conditions) {
      const std::set<std::size_t>& rules = probes.inner.at(unplaced.first).rules;
      plan_.footprint.certain.insert(rules.begin(), rules.end());
    }
    plan_.edits = std::move(rewrite_.edits);
    plan_.hidden = std::move(rewrite_.hidden);
    if (rewrite_.depends_on_literals) plan_.reusable = false;
  }

 private:
  void add(const Relation* relation) {
    if (relation == nullptr) return;
    note_relation(*relation, plan_);
    if (!relation->fault.empty()) {
      throw denied(
          relation->fault,
          "Until the security administrator mends this with `trias policy apply`, nobody may use it.");
    }
    relations_.push_back(relation);
  }

  void find_parts() {
    statement_.for_each_descendant([&](Node node) {
      if (node["rel"]["relname"]) into_ = node;
      if (node.is("ExecuteStmt") && !statement_.is("ExecuteStmt")) {
        throw unsupported(
            "EXECUTE can't be part of another statement in a database that has protected tables",
            "Write the query itself in its place.");
      }
    });
  }

  bool is_top_level() const {
    return !is_one_of(statement_.type(), {"ExplainStmt", "PrepareStmt", "DeclareCursorStmt", "CopyStmt"});
  }

  const Relation* first(bool (*test)(const Viewer&, const Relation&)) const {
    const auto found =
        std::ranges::find_if(relations_, [&](const Relation* each) { return test(viewer_, *each); });
    return found == relations_.end() ? nullptr : *found;
  }
  const Relation* first_labelled() const {
    return first([](const Viewer&, const Relation& relation) { return relation.labelled; });
  }
  const Relation* first_restricted() const {
    return first([](const Viewer& viewer, const Relation& relation) {
      return viewer.is_restricted(relation) || viewer.must_expand(relation);
    });
  }

  // The two ways in which pg_dump reads.
  bool copies_whole_table() const {
    const bool copies = statement_.is("CopyStmt") && !statement_["is_from"].flag();
    if (!(copies || statement_.is("DeclareCursorStmt")) || relations_.size() != 1 || rewrite_.uses.size() > 1)
      return false;
    const Relation& table = *relations_.front();
    return table.labelled && !table.is_view() && !table.had_row_security && !table.has_own_policies &&
           !viewer_.is_restricted(table) && only_lists_columns(statement_) &&
           reads_every_label(viewer_.subject, context_.policy.labels);
  }

  void conceal_counts() {
    const bool calls_routine = first_common(plan_.names, viewer_.catalog.privileged) != nullptr;
    if (first_labelled() == nullptr && first_restricted() == nullptr && !calls_routine) return;
    rewrite_.depends_on_literals = true;
    const std::vector<Node> options = statement_["options"].items();
    for (const Node& option : options) {
      if (option["defname"].text() != "analyze" || !is_switched_on(option)) continue;
      throw denied("EXPLAIN ANALYZE would count rows that may be hidden",
                   "Leave out ANALYZE to see the plan.");
    }
    if (options.empty()) {
      rewrite_.edits.insert_after(0, "(COSTS OFF)");
    } else if (tokens_.is(1, "(")) {
      rewrite_.edits.insert_before(tokens_.closing(1), ", COSTS OFF, BUFFERS OFF");
    } else {
      rewrite_.edits.replace(1, 2, "(VERBOSE, COSTS OFF)");
    }
  }

  void check_new_table() {
    if (!is_top_level()) {
      throw unsupported(
          "a table can't be created inside another statement in a database that has protected tables",
          "Send CREATE TABLE AS by itself.");
    }
    const bool materializes = statement_["objtype"].text() == "OBJECT_MATVIEW";
    std::string concern = new_name_concern(into_["rel"], viewer_.catalog);
    if (concern.empty() && materializes)
      concern = stored_call_concern(statement_, viewer_.catalog, context_.builtins);
    const Relation* source = viewer_.subject.has_clearance() ? nullptr : first_labelled();
    if (source == nullptr && !viewer_.subject.has_entry()) source = first_restricted();
    if (materializes && !relations_.empty()) source = relations_.front();
    if (source != nullptr) concern = "copies the protected data of " + source->display();
    const bool named_alike = viewer_.catalog.is_sensitive(into_["rel"]["relname"].text());
    // A row type can bring it a sealed column.
    if (!concern.empty() || materializes || named_alike || !viewer_.catalog.slots.empty())
      plan_.route = Route::checked;
    require_approval(tokens_, context_, std::move(concern), plan_);
  }

  // Another use of a table can reach an assignment under any name.
  bool assigns_from_restricted(const Use& target) const {
    if (target.statement.is("DeleteStmt") || viewer_.resolve(target.range_var) == nullptr) return false;
    const References assigned(
        target.statement[target.statement.is("MergeStmt") ? "mergeWhenClauses" : "targetList"]);
    return std::ranges::any_of(rewrite_.uses, [&](const Use& use) {
      const Relation* relation = viewer_.resolve(use.range_var);
      if (relation == nullptr) return false;
      if (viewer_.must_expand(*relation)) return true;
      const References& read = use.is_target ? assigned : rewrite_.references;
      const std::string_view alias = alias_of(use.range_var);
      const bool whole_row = use.is_target ? read.may_take_row(alias, *relation)
                                           : takes_whole_row(rewrite_.references, use, *relation);
      return std::ranges::any_of(relation->columns, [&](const Column& column) {
        return viewer_.is_restricted(column) && (whole_row || read.may_name(alias, column.name));
      });
    });
  }

  // A migration that is filtered or masked would lose data and report success.
  std::string write_concern() const {
    for (const Use& use : rewrite_.uses) {
      if (!use.is_target || use.statement.is("InsertStmt")) continue;
      if (const Relation* labelled = first_labelled();
          labelled != nullptr && !viewer_.subject.has_clearance()) {
        return "comes from an account with no clearance, and would silently skip every row of " +
               labelled->display();
      }
      if (!viewer_.subject.has_entry() && assigns_from_restricted(use)) {
        return "would store masked values in the place of real ones";
      }
    }
    return {};
  }

  void run_on_all_rows(std::string concern) {
    if (!is_top_level())
      throw denied("this statement " + concern, "Send the write by itself: it can then be approved.");
    for (const Use& use : rewrite_.uses) {
      if (use.is_target && use.statement["returningList"] && !statement_["returningList"]) {
        throw denied("this statement " + concern, "Leave out RETURNING: the write can then be approved.");
      }
    }
    if (plan_.route == Route::forward) plan_.route = Route::elevated;
    require_approval(tokens_, context_, std::move(concern), plan_);
    if (statement_.is("SelectStmt"))
      throw unsupported("an approved write returns no rows", "Send it by itself, outside WITH.");
    if (statement_["returningList"])
      rewrite_.edits.replace(clause_end(tokens_, 0, {"returning"}), tokens_.size(), "");
  }

  Node statement_;
  const Tokens& tokens_;
  const Viewer& viewer_;
  const Context& context_;
  Plan& plan_;
  Rewrite rewrite_;
  std::vector<const Relation*> relations_;
  Node into_;
};

}  // namespace

void decide_query(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context,
                  const ProbeNeeds& probes, Plan& plan) {
  Query(statement, tokens, viewer, context, plan).decide(probes);
}

void note_relation(const Relation& relation, Plan& plan) {
  plan.sensitive = true;
  plan.relations.erase(relation.name);
  plan.relations.insert(relation.display());
  if (!relation.is_view()) return;
  for (const TableRule* rule : relation.rules) plan.relations.insert(rule_key(*rule));
}

}  // namespace trias::policy
