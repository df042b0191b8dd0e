#include "policy/watch/triggers.hpp"

#include <fmt/format.h>

#include "crypto/primitives.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

std::string events_of(const WatchRule& rule, const WatchedRelation& table) {
  // An UPDATE that moves a row to another partition deletes it here and inserts it there.
  const bool all = rule.covers_action("merge") || (table.is_partition && rule.covers_action("update"));
  std::vector<std::string_view> events;
  for (const char* event : {"insert", "update", "delete"}) {
    if (all || rule.covers_action(event)) events.emplace_back(event);
  }
  return fmt::format("{}", fmt::join(events, " OR "));
}

std::string matches(const WatchRule& rule, const Relation& table, std::string_view row) {
  return rule.condition.sql([&](const std::string& name) {
    return fmt::format("CAST({}.{} AS {})", row, quote_name(name), table.column(name)->type);
  });
}

// Columns are named only here, not in the trigger, so that they can still be altered and dropped. The
// function runs as the client.
std::string body_of(const WatchRule& rule, const Relation& table) {
  std::vector<std::string> changes;
  for (const std::string& name : rule.columns)
    changes.push_back(
        fmt::format("CAST(old.{0} AS text) IS DISTINCT FROM CAST(new.{0} AS text)", quote_name(name)));
  return fmt::format(
      "DECLARE fires boolean; BEGIN "
      "BEGIN fires := CASE tg_op WHEN 'INSERT' THEN {1} WHEN 'DELETE' THEN {0} ELSE ({0} OR {1}) AND ({2}) "
      "END; "
      "EXCEPTION WHEN OTHERS THEN fires := true; END; "
      "IF fires THEN RAISE INFO USING ERRCODE = '{3}', MESSAGE = '{4}', DETAIL = lower(tg_op); END IF; "
      "RETURN NULL; END",
      matches(rule, table, "old"), matches(rule, table, "new"),
      changes.empty() ? "true" : fmt::format("{}", fmt::join(changes, " OR ")), fired_sqlstate, rule.token);
}

bool takes_trigger(const Watch& watch, const WatchedRelation& table) {
  return watch.rule.is_fine_grained() && watch.fault.empty() && table.kind == 'r' &&
         !events_of(watch.rule, table).empty();
}

// Also its function's. It changes with anything that the trigger depends on.
std::string trigger_name(const WatchRule& rule, const WatchedRelation& table) {
  const std::string hash = crypto::sha256(events_of(rule, table) + body_of(rule, table));
  return std::string(watch_trigger_prefix) + crypto::to_hex(hash.substr(0, 12));
}

}  // namespace

bool is_served(const Watch& watch, const WatchedRelation& table) {
  return events_of(watch.rule, table).empty() ||
         (takes_trigger(watch, table) && table.triggers.contains(trigger_name(watch.rule, table)));
}

std::string_view installed_triggers_query() {
  return "SELECT proname FROM pg_proc WHERE oid >= 16384 AND starts_with(proname, 'trias_audit_') "
         "AND pronamespace = to_regnamespace('trias_private')";
}

std::string watch_triggers_script(const Watchlist& list, const NameSet& installed) {
  std::string script;
  NameSet unwanted = installed;
  for (const auto& [table_name, table] : list.relations) {
    for (const Source& source : table.sources) {
      const Watch& watch = list.watches[source.watch];
      if (!source.is_part || !takes_trigger(watch, table)) continue;
      const std::string name = trigger_name(watch.rule, table);
      unwanted.erase(name);
      if (table.triggers.contains(name)) continue;
      script += fmt::format(
          "CREATE OR REPLACE FUNCTION trias_private.{0}() RETURNS trigger LANGUAGE plpgsql "
          "SET search_path = pg_catalog, pg_temp AS {1};\n"
          "DROP TRIGGER IF EXISTS {0} ON {2};\n"
          "CREATE TRIGGER {0} AFTER {3} ON {2} FOR EACH ROW EXECUTE FUNCTION trias_private.{0}();\n",
          name, quote_literal(body_of(watch.rule, table)), table.sql_name(), events_of(watch.rule, table));
    }
  }
  for (const std::string& name : unwanted)
    script += fmt::format("DROP FUNCTION IF EXISTS trias_private.{} CASCADE;\n", quote_name(name));
  return script;
}

}  // namespace trias::policy
