#include "proxy/govern/audit_rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/refusal.hpp"
#include "policy/sql/quote.hpp"

namespace trias::proxy {
namespace {

using policy::display_name;
using policy::Refusal;

std::optional<Refusal> unknown_account(const Store& store, const audit::Names& users) {
  for (const std::string& user : users) {
    if (store.account(user)) continue;
    std::vector<std::string> names;
    for (const Account& account : store.accounts()) names.push_back(account.name);
    return Refusal("42704", fmt::format("there is no account {}", display_name(user)),
                   policy::suggest(user, names));
  }
  return std::nullopt;
}

std::string missing_table(const policy::Watch& watch) {
  return fmt::format("there is no table or view {}", watch.rule.table.display());
}

// Rules that are in force already are let through: what they name may have gone since.
void check_new_rules(Jurisdiction& jurisdiction, const Rulebook& book, const std::string& file,
                     const std::vector<policy::Place>& places) {
  const std::shared_ptr<const Rulebook> before = jurisdiction.auditor.rules();
  std::map<std::string_view, const audit::Rule*> known;
  for (const audit::Rule& rule : before->rules) known[rule.name] = &rule;
  std::vector<policy::Problem> problems;
  const auto report = [&](std::size_t number, std::string message, std::string help = {}) {
    const audit::Rule* old = known[book.rules[number].name];
    if (old == nullptr || *old != book.rules[number])
      problems.push_back({places[number], std::move(message), std::move(help)});
  };
  for (std::size_t number = 0; number < book.rules.size(); ++number) {
    if (const auto refusal = unknown_account(jurisdiction.store, book.rules[number].users))
      report(number, refusal->what(), refusal->hint);
  }
  for (const std::string& name : book.databases()) {
    if (!jurisdiction.maintenance.has_database(name)) {
      for (const policy::WatchRule& rule : book.watching(name))
        report(rule.number, fmt::format("there is no database {}", display_name(name)));
      continue;
    }
    const auto list = jurisdiction.database(name)->try_watching(book.watching(name));
    for (const policy::Watch& watch : list->watches) {
      if (!watch.exists) report(watch.rule.number, missing_table(watch));
      if (watch.fault.empty()) continue;
      report(watch.rule.number, watch.fault,
             watch.fault.ends_with(watch.rule.digest) && watch.needs_approval
                 ? "the policy lists that digest under `approved`"
                 : "");
    }
  }
  if (!problems.empty()) throw policy::PolicyError(file, std::move(problems));
}

void put_in_force(Jurisdiction& jurisdiction, const std::shared_ptr<const Rulebook>& book,
                  const std::string& author) {
  policy::NameSet databases = jurisdiction.auditor.rules()->databases();
  databases.merge(book->databases());
  jurisdiction.store.add_audit_rules(author, write_rules(book->rules, jurisdiction.engine.database));
  jurisdiction.enact(book);
  for (const std::string& name : databases) {
    if (jurisdiction.maintenance.has_database(name))
      jurisdiction.database(name)->watch(Database::Urge::insist);
  }
}

std::string schema_holding(Jurisdiction& jurisdiction, const audit::TableName& table) {
  const ControlConnection::Rows schemas =
      ControlConnection(jurisdiction.engine, table.database)
          .query(
              "SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = $1 "
              "AND relkind IN ('r', 'p', 'f', 'v', 'm') AND relpersistence <> 't' AND $2::name IN ('', "
              "nspname) "
              "ORDER BY nspname <> 'public'",
              {table.name, table.schema});
  if (schemas.empty()) return {};
  if (schemas.size() == 1 || schemas[0][0] == "public") return schemas[0][0];
  throw Refusal("42P09", fmt::format("several schemas have a table {}", display_name(table.name)),
                "Write the schema's name before it.");
}

}  // namespace

std::vector<std::string> replace_audit_rules(Jurisdiction& jurisdiction, const std::string& file,
                                             const std::string& text, const std::string& author) {
  RuleFile read = read_rules(text, file, jurisdiction.engine.database);
  const auto book = std::make_shared<const Rulebook>(std::move(read.rules));
  const std::lock_guard lock(jurisdiction.changing_rules);
  check_new_rules(jurisdiction, *book, file, read.places);
  put_in_force(jurisdiction, book, author);
  return audit_rule_notes(jurisdiction);
}

void remove_audit_rules(Jurisdiction& jurisdiction, const std::string& author,
                        const std::function<bool(const audit::Rule&)>& is_removed) {
  const std::lock_guard lock(jurisdiction.changing_rules);
  std::vector<audit::Rule> rules = jurisdiction.auditor.rules()->rules;
  if (std::erase_if(rules, is_removed) > 0)
    put_in_force(jurisdiction, std::make_shared<const Rulebook>(std::move(rules)), author);
}

std::vector<std::string> audit_rule_notes(Jurisdiction& jurisdiction) {
  const std::shared_ptr<const Rulebook> book = jurisdiction.auditor.rules();
  std::vector<std::string> notes;
  for (const std::string& name : book->databases()) {
    if (!jurisdiction.maintenance.has_database(name)) {
      notes.push_back(fmt::format("there is no database {}", display_name(name)));
      continue;
    }
    const auto list = jurisdiction.database(name)->try_watching(book->watching(name));
    for (const policy::Watch& watch : list->watches) {
      const std::string& rule = book->rules[watch.rule.number].name;
      if (!watch.exists) {
        notes.push_back(fmt::format("{} can't fire: {}", rule, missing_table(watch)));
      } else if (!watch.fault.empty()) {
        notes.push_back(fmt::format("{} fires whether or not rows match: {}", rule, watch.fault));
      } else if (watch.rule.is_fine_grained() && !watch.has_triggers) {
        notes.push_back(
            rule + " fires on every write, as its table has no trigger for it: it is in use, or no table");
      }
    }
  }
  return notes;
}

void complete_order(Jurisdiction& jurisdiction, const std::string& database, audit::Order& order) {
  // NOAUDIT may name what has since been dropped.
  if (auto refusal = unknown_account(jurisdiction.store, order.users); refusal && order.adds)
    throw Refusal(*refusal);
  if (!order.table) return;
  audit::TableName& table = *order.table;
  if (table.database.empty()) table.database = database;
  for (const std::string& kind : order.kinds) {
    if (!audit::can_touch_table(kind))
      throw Refusal("42601", kind + " is never about a table", "Leave out ON.");
  }
  const std::string schema =
      jurisdiction.maintenance.has_database(table.database) ? schema_holding(jurisdiction, table) : "";
  if (schema.empty() && order.adds)
    throw Refusal("42P01", fmt::format("relation \"{}\" does not exist", table.name));
  if (table.schema.empty()) table.schema = schema.empty() ? "public" : schema;
}

void carry_out_orders(Jurisdiction& jurisdiction, const std::vector<audit::Order>& orders,
                      const std::string& author) {
  const std::lock_guard lock(jurisdiction.changing_rules);
  std::vector<audit::Rule> rules = jurisdiction.auditor.rules()->rules;
  bool has_changed = false;
  for (const audit::Order& order : orders) has_changed |= audit::carry_out(order, rules);
  if (has_changed) put_in_force(jurisdiction, std::make_shared<const Rulebook>(std::move(rules)), author);
}

}  // namespace trias::proxy
