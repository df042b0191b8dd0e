#include "policy/decide/watching.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

class Lookout {
 public:
  Lookout(const Context& context, Plan& plan) : context_(context), plan_(plan) {}

  // Null unless the rule is about this account and action.
  const Watch* concerned(std::size_t index, std::string_view action) const {
    const Watch& watch = context_.watchlist->watches[index];
    const WatchRule& rule = watch.rule;
    const bool covers = rule.covers_action(action) || (action == "truncate" && rule.covers_action("delete"));
    return covers && rule.covers_user(context_.subject.account()) ? &watch : nullptr;
  }

  void note(const Watch& watch, bool engine_tells) {
    (engine_tells ? plan_.footprint.possible : plan_.footprint.certain).insert(watch.rule.number);
    plan_.relations.erase(watch.rule.table.name);
    plan_.relations.insert(ObjectName{{}, watch.rule.table.schema, watch.rule.table.name}.display());
  }

  // Where no probe can go.
  void touch(std::size_t index, std::string_view action) {
    const Watch* watch = concerned(index, action);
    if (watch == nullptr) return;
    const bool changes_rows = is_one_of(action, {"insert", "update", "delete", "merge"});
    if (!watch->rule.is_fine_grained()) return note(*watch, false);
    if (changes_rows || is_one_of(action, {"select", "truncate"}))
      note(*watch, changes_rows && watch->has_triggers);
  }

  void touch(const Reach& reach) {
    for (const auto& [index, action] : reach) {
      touch(index, action);
      if (action != "select") plan_.footprint.may_write = true;
    }
  }

 private:
  const Context& context_;
  Plan& plan_;
};

NameSet writes_of(Node statement) {
  if (statement.is("CopyStmt")) return {"insert"};
  NameSet actions{
      boost::algorithm::to_lower_copy(std::string(statement.type().substr(0, statement.type().size() - 4)))};
  if (statement["onConflictClause"]["targetList"]) actions.insert("update");
  for (const Node& clause : statement["mergeWhenClauses"].items())
    actions.insert(boost::algorithm::to_lower_copy(std::string(clause["commandType"].text().substr(4))));
  return actions;
}

bool reads_columns_of(const WatchRule& rule, const Source& source, const Encounter& encounter,
                      const Viewer* viewer) {
  return rule.columns.empty() || std::ranges::any_of(rule.columns, [&](const std::string& column) {
           if (source.computes_on.contains(column)) return true;
           const auto own = source.passes.find(column);
           if (own == source.passes.end() || !encounter.read.contains(own->second)) return false;
           const Column* guarded =
               encounter.guarded != nullptr ? encounter.guarded->column(own->second) : nullptr;
           return guarded == nullptr || viewer->sight(*guarded) != Sight::omitted;
         });
}

bool analyzes(Node explain) {
  return std::ranges::any_of(explain["options"].items(),
                             [](Node option) { return option["defname"].text() == "analyze"; });
}

}  // namespace

void watch_names(const Tokens& tokens, const Mentions& mentions, const Context& context, Plan& plan) {
  const Watchlist& list = *context.watchlist;
  Lookout lookout(context, plan);
  if (plan.action == "do") return lookout.touch(list.reach_of(tokens.text()));
  const bool runs_code = is_query(plan.action) || is_one_of(plan.action, {"copy", "create table", "refresh"});
  const bool writes = !plan.only_reads;
  for (const std::string& name : runs_code ? mentions.names : NameSet()) {
    if (!mentions.may_call(name) && !mentions.relations.contains(name)) continue;
    if (list.dynamic.contains(name)) plan.footprint.is_opaque = plan.footprint.may_write = true;
    if (const auto found = list.on_use.find(name); found != list.on_use.end()) lookout.touch(found->second);
    if (const auto found = list.on_write.find(name); writes && found != list.on_write.end())
      lookout.touch(found->second);
  }
  if (is_query(plan.action) || plan.action == "copy" || plan.effect != Effect::none) return;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (!tokens.is_name(index)) continue;
    for (auto [entry, end] = list.relations.equal_range(tokens.spelling(index)); entry != end; ++entry) {
      if (tokens.is(index - 1, ".") && tokens.spelling(index - 2) != entry->second.schema) continue;
      for (const Source& source : entry->second.sources)
        lookout.touch(source.watch, plan.action == "refresh" ? "select" : plan.action);
    }
  }
}

ProbeNeeds watch_rows(Node statement, const Tokens& tokens, const Viewer* viewer, const Context& context,
                      Plan& plan) {
  const std::vector<Encounter> encounters =
      find_encounters(statement, viewer, context.watchlist, context.schemas);
  note_columns(encounters, viewer, plan.footprint);
  ProbeNeeds needs;
  Probes probes(tokens, viewer, needs);
  Lookout lookout(context, plan);
  const bool explains = statement.is("ExplainStmt");
  // A plan would show the probe, and a materialized view would keep it.
  const bool takes_probes = !explains && statement["objtype"].text() != "OBJECT_MATVIEW";
  for (const Encounter& encounter : encounters) {
    if (encounter.watched == nullptr) continue;
    const Use& use = encounter.use;
    for (const Source& source : encounter.watched->sources) {
      if (is_one_of(plan.action, {"explain", "copy", "declare", "prepare"}))
        lookout.touch(source.watch, plan.action);
      if (explains && !analyzes(statement)) continue;
      for (const std::string& action : use.is_target ? writes_of(use.statement) : NameSet())
        lookout.touch(source.watch, action);
      const Watch* watch = lookout.concerned(source.watch, "select");
      if (watch == nullptr || (use.is_target && !use.statement["returningList"]) ||
          (watch->fault.empty() && !reads_columns_of(watch->rule, source, encounter, viewer)))
        continue;
      lookout.note(*watch, watch->rule.is_fine_grained() && watch->fault.empty() && takes_probes &&
                               probes.add(encounter, source, watch->rule));
    }
  }
  probes.write(plan.edits);
  return needs;
}

}  // namespace trias::policy
