#include "policy/install/install.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "crypto/primitives.hpp"
#include "policy/install/withheld_statistics.hpp"
#include "policy/rewrite/row_label.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

enum Part { level_part = 1, catalog_part = 2, group_part = 3 };

int token(Part part, int position) { return position * 3 + part - 1; }

std::string held_tokens(const LabelScheme& labels, const std::optional<Label>& clearance) {
  if (!clearance) return "'{}'";
  std::vector<int> tokens{-1};
  for (int level = 0; level <= clearance->level; ++level) tokens.push_back(token(level_part, level));
  for (const int catalog : clearance->catalogs) tokens.push_back(token(catalog_part, catalog));
  for (const int group : labels.groups_reached(*clearance)) tokens.push_back(token(group_part, group));
  return fmt::format("'{{{}}}'", fmt::join(tokens, ","));
}

std::string insert_rows(std::string_view table, const std::vector<std::string>& rows) {
  return rows.empty() ? ""
                      : fmt::format("INSERT INTO trias_private.{} VALUES {};\n", table, fmt::join(rows, ","));
}

std::string hmac_pad(std::string key, char pad) {
  key.resize(64);
  for (char& byte : key) byte = static_cast<char>(byte ^ pad);
  return fmt::format("decode('{}', 'hex')", crypto::to_hex(key));
}

// The engine runs a client's leakproof conditions before row security's if they cost less, although one may
// hold a constant part that fails, and so tells that a hidden row got that far. Neither function here is ever
// called: the first has a negative cost, which puts the test in front, and the second restores the sum.
std::string tested_first(const std::string& test, const std::string& label) {
  return fmt::format(
      "coalesce({}, hashnameextended(CURRENT_USER, 0) IS NULL) IS TRUE AND "
      "coalesce({} IS NULL, trias_private.ballast()) IS NOT NULL",
      test, label);
}

// Only a superuser can set the negative cost. keep_order does without, at the price of rougher plans.
// Citus takes no sub-select in a policy, so a shard works out each row's verdict by itself.
enum class Style : std::uint8_t { by_cost, by_setting, on_shards };

std::string policies_script(const Relation& table, const std::string& label, Style style) {
  const std::string each_row = fmt::format("trias.verdict({})", label);
  const std::string verdict =
      style == Style::on_shards ? each_row : fmt::format("(SELECT trias_private.verdicts()) ->> {}", label);
  const auto first = [&](std::string_view test) {
    if (style == Style::on_shards) {
      return fmt::format(
          R"(trias_private.keep_order() AND trias_private.needs_clearance() AND {} COLLATE "C" {})", each_row,
          test);
    }
    const std::string condition = fmt::format(R"(coalesce({}, {}) COLLATE "C" {})", verdict, each_row, test);
    return style == Style::by_cost ? tested_first(condition, label)
                                   : "trias_private.keep_order() AND " + condition;
  };
  // Policies of one kind are ORed, so beside a table's own ours must be of the other kind.
  return fmt::format(
      "ALTER TABLE {0} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;\n"
      "CREATE POLICY \"trias select\" ON {0} AS {1} FOR SELECT USING ({2});\n"
      "CREATE POLICY \"trias insert\" ON {0} AS {1} FOR INSERT WITH CHECK ({3});\n"
      "CREATE POLICY \"trias update\" ON {0} AS {1} FOR UPDATE USING ({4}) WITH CHECK ({3});\n"
      "CREATE POLICY \"trias delete\" ON {0} AS {1} FOR DELETE USING ({4});\n",
      table.sql_name(), table.own_row_security ? "RESTRICTIVE" : "PERMISSIVE", first("<> 'n'"),
      fmt::format("CASE WHEN {} = 'w' THEN true ELSE trias_private.{}({}) END", verdict,
                  style == Style::on_shards ? "admit_on_shard" : "admit", label),
      first("= 'w'"));
}

std::string policies_script(const Relation& table, const std::string& label) {
  const std::string block = fmt::format(
      "BEGIN IF trias_private.is_distributed({}) THEN {} "
      "ELSIF (SELECT procost < 0 AND rolsuper FROM pg_proc p, pg_roles "
      "WHERE p.oid = 'hashnameextended'::regproc AND rolname = current_user) THEN {} ELSE {} END IF; END",
      table.oid, policies_script(table, label, Style::on_shards),
      policies_script(table, label, Style::by_cost), policies_script(table, label, Style::by_setting));
  return fmt::format("DO {};\n", quote_literal(block));
}

std::string triggers_script(const Relation& table, const LabelScheme& labels) {
  const auto trigger = [&](std::string_view name, std::string_view events, std::string_view each,
                           const std::string& condition, const std::string& call) {
    return fmt::format(
        "CREATE TRIGGER \"trias {}\" BEFORE {} ON {} FOR EACH {} WHEN ({}) EXECUTE FUNCTION "
        "trias_private.{};\n",
        name, events, table.sql_name(), each, condition, call);
  };
  const auto stop = [&](std::string_view what, std::string_view hint) {
    return fmt::format("stop({}, {})", quote_literal(fmt::format("{} {}", what, table.display())),
                       quote_literal(hint));
  };
  std::string script = trigger(
      "uncleared", "UPDATE OR DELETE", "STATEMENT",
      "pg_trigger_depth() = 0 AND NOT trias_private.may_write()",
      stop("an account with no clearance would silently skip every row of",
           "Run it as a cleared account, or as a statement that the security administrator approves."));
  if (table.kind != 'r') return script;

  const std::string before = label_sql(table, labels, "OLD.");
  const std::string after = label_sql(table, labels, "NEW.");
  // A foreign key's action runs inside a trigger, where row security doesn't hold.
  script += trigger("cascade", "UPDATE OR DELETE", "ROW",
                    fmt::format("pg_trigger_depth() > 0 AND trias.verdict({}) <> 'w'", before),
                    stop("this would cascade to rows that the account may not write, in",
                         "Have an account that may write those rows change them first."));
  script += trigger(
      "relabel", "UPDATE", "ROW",
      fmt::format("{0} COLLATE \"C\" IS DISTINCT FROM {1} AND NOT trias_private.may_relabel({0}, {1})",
                  before, after),
      stop("this account may not change the label of a row in", "That takes relabel: true in the policy."));
  const RowRule& rule = table.rule->rows.value();
  if (rule.label_from.empty()) {
    script +=
        trigger("label", "INSERT", "ROW", after + " IS NULL",
                fmt::format("give_label({})", quote_literal(label_input(table, rule.label_column).name)));
  }
  return script;
}

// Citus sends its workers all of the text in which a statement came, unless it is in a block.
std::string one_by_one(const std::string& statements) {
  return fmt::format("DO {};\n", quote_literal("BEGIN " + statements + " END"));
}

std::string restore_script(const Relation& table) {
  const auto restore = [&](std::string_view had, std::string_view action) {
    return fmt::format(
        "IF NOT (SELECT {} FROM trias_private.bindings WHERE relid = {}) THEN ALTER TABLE {} {} ROW LEVEL "
        "SECURITY; END IF;",
        had, table.oid, table.sql_name(), action);
  };
  const std::string block = fmt::format("BEGIN {} {} END", restore("had_row_security", "DISABLE"),
                                        restore("had_force", "NO FORCE"));
  return fmt::format("{}DO {};\n", strip_table_script(table), quote_literal(block));
}

// Written before our policies go on, so that it keeps the table's own settings.
std::string binding_script(const Relation& table, const std::string& label) {
  std::vector<std::string> columns;
  for (const Column& column : table.columns) {
    if (!column.policy_name.empty())
      columns.insert(columns.end(), {std::to_string(column.number), column.policy_name});
  }
  return fmt::format(
      "INSERT INTO trias_private.bindings AS b SELECT oid, {}, jsonb_object({}), {}, '', relrowsecurity, "
      "relforcerowsecurity "
      "FROM pg_class WHERE oid = {} ON CONFLICT (relid) DO UPDATE SET rule = excluded.rule, columns = "
      "excluded.columns, "
      "label_sql = excluded.label_sql, "
      "had_row_security = CASE b.label_sql WHEN '' THEN excluded.had_row_security ELSE b.had_row_security "
      "END, "
      "had_force = CASE b.label_sql WHEN '' THEN excluded.had_force ELSE b.had_force END;\n",
      quote_literal(rule_key(*table.rule)), text_array(columns), quote_literal(label), table.oid);
}

void install_table(const Relation& table, const Catalog& catalog, Install scope, Installation& installation) {
  const LabelScheme& labels = catalog.policy->labels;
  std::string& script = installation.script;
  const std::string label = table.labelled ? label_sql(table, labels, {}) : "";
  if (label.empty() && !table.installed_label.empty()) script += restore_script(table);
  if (table.rule == nullptr) {
    script += fmt::format("DELETE FROM trias_private.bindings WHERE relid = {};\n", table.oid);
    return;
  }
  const bool rebound = table.bound_to != rule_key(*table.rule) || table.installed_label != label ||
                       std::ranges::any_of(table.columns, [](const Column& each) {
                         return each.bound_to != each.policy_name;
                       });
  if (rebound) script += binding_script(table, label);
  const bool outdated = table.installed_label != label || (!table.guard_intact && scope == Install::repair);
  const bool renews = !label.empty() && outdated;
  if (renews) script += strip_table_script(table);
  // While no policy of ours depends on the label's columns.
  if (rebound || renews) script += withhold_statistics_script(catalog, table);
  if (!renews) return;
  script += policies_script(table, label) + one_by_one(triggers_script(table, labels));
  script += fmt::format(
      "UPDATE trias_private.bindings SET guard = trias_private.guard_of(relid) WHERE relid = {};\n",
      table.oid);
  installation.newly_labelled.push_back(&table);
}

}  // namespace

std::string text_array(const std::vector<std::string>& texts) {
  std::vector<std::string> quoted(texts.size());
  std::ranges::transform(texts, quoted.begin(), quote_literal);
  return fmt::format("ARRAY[{}]::text[]", fmt::join(quoted, ","));
}

std::string_view schema_script() {
  return
#include "policy/install/schema.sql.inc"
  // Each of these rests on those before it.
#include "policy/install/statistics.sql.inc"

#include "policy/install/citus.sql.inc"

#include "policy/install/privileges.sql.inc"
      ;
}

std::string key_script(std::string_view purpose, std::string_view key) {
  return fmt::format(
      "INSERT INTO trias_private.keys SELECT {}, current_database(), {}, {} EXCEPT TABLE trias_private.keys "
      "ON CONFLICT (purpose) DO UPDATE SET "
      "database = excluded.database, inner_pad = excluded.inner_pad, outer_pad = excluded.outer_pad;\n",
      quote_literal(purpose), hmac_pad(std::string(key), 0x36), hmac_pad(std::string(key), 0x5c));
}

// On a built-in that SQL has no use for, since a dump of our own function with such a cost wouldn't restore.
std::string_view test_order_script() {
  return "DO $$BEGIN IF current_setting('is_superuser')::boolean THEN "
         "UPDATE pg_proc SET procost = -1e6 WHERE oid = 'hashnameextended'::regproc AND procost > 0; END IF; "
         "END$$;\n";
}

std::string clearances_script(const Policy& policy, std::int64_t version) {
  const LabelScheme& labels = policy.labels;
  std::vector<std::string> names;
  for (const auto& [part, list] :
       {std::pair{level_part, &labels.levels()}, std::pair{catalog_part, &labels.catalogs()},
        std::pair{group_part, &labels.groups()}}) {
    int position = 0;
    for (const LabelScheme::Name& name : *list) {
      names.push_back(fmt::format("({}, {}, {})", static_cast<int>(part), quote_literal(name.folded),
                                  token(part, position++)));
    }
  }
  std::vector<std::string> users;
  users.reserve(policy.users.size());
  for (const auto& [name, user] : policy.users) {
    users.push_back(fmt::format("({}, NULL, {}, {}, {}, {})", quote_literal(name),
                                held_tokens(labels, user.clearance), held_tokens(labels, user.write),
                                user.write ? quote_literal(labels.text(*user.write)) : "NULL", user.relabel));
  }
  const LabelScheme::CaseMap cases = labels.case_map();
  return fmt::format(
      "UPDATE trias_private.state SET policy_version = {}, fold_from = {}, fold_to = {};\n"
      "DELETE FROM trias_private.names;\nDELETE FROM trias_private.clearances;\nDELETE FROM "
      "trias_private.labels;\n{}{}",
      version, quote_literal(cases.from), quote_literal(cases.to), insert_rows("names", names),
      insert_rows("clearances", users));
}

std::string claims_script(const std::map<std::string, std::uint32_t>& holders) {
  std::vector<std::string> pairs;
  for (const auto& [name, role] : holders) pairs.insert(pairs.end(), {name, std::to_string(role)});
  return fmt::format(
      "WITH given(holders) AS MATERIALIZED (SELECT jsonb_object({})) "
      "UPDATE trias_private.clearances SET holder = (holders ->> name)::oid FROM given "
      "WHERE holder IS DISTINCT FROM (holders ->> name)::oid;\n",
      text_array(pairs));
}

// The advisory key spells "trias". The row's lock fails in a transaction whose snapshot predates the last
// change.
std::string_view schema_lock_script() {
  return "SELECT pg_advisory_xact_lock(500135584115); SELECT FROM trias_private.state FOR UPDATE;\n";
}

std::string_view schema_change_script() {
  return "UPDATE trias_private.state SET generation = generation + 1;\n";
}

std::string_view conversion_script(bool leaves_old_values) {
  return leaves_old_values
             ? "UPDATE trias_private.state SET conversions = conversions + 1, needs_purge = true;\n"
             : "UPDATE trias_private.state SET conversions = conversions + 1;\n";
}

std::string_view await_schema_query() {
  return "SELECT pg_catalog.pg_advisory_lock_shared(500135584115), "
         "pg_catalog.pg_advisory_unlock_shared(500135584115)";
}

std::string_view elevate_script() {
  return "INSERT INTO trias_private.clearances (name, elevated_in) VALUES (session_user, "
         "pg_current_xact_id()) "
         "ON CONFLICT (name) DO UPDATE SET elevated_in = excluded.elevated_in;\n";
}

std::string_view end_elevation_script() {
  return "UPDATE trias_private.clearances SET elevated_in = NULL WHERE name = session_user::text;\n";
}

Installation install_tables(const Catalog& catalog, Install scope) {
  Installation installation;
  for (const auto& [oid, table] : catalog.by_oid) {
    if (table->rule != nullptr || !table->bound_to.empty())
      install_table(*table, catalog, scope, installation);
  }
  return installation;
}

std::string strip_table_script(const Relation& table) {
  const std::string block = fmt::format(
      "DECLARE item record; BEGIN FOR item IN "
      "SELECT 'POLICY' AS kind, polname AS name FROM pg_policy WHERE polrelid = {0} AND starts_with(polname, "
      "'trias ') UNION ALL "
      "SELECT 'TRIGGER', tgname FROM pg_trigger WHERE tgrelid = {0} AND starts_with(tgname, 'trias ') "
      "LOOP EXECUTE format('DROP %s IF EXISTS %I ON %s', item.kind, item.name, {0}::regclass); END LOOP; END",
      table.oid);
  return fmt::format("DO {};\n", quote_literal(block));
}

}  // namespace trias::policy
