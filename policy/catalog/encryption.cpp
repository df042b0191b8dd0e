#include "policy/catalog/encryption.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/rewrite/viewer.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

void add_conflict(Catalog& catalog, const ColumnRule& rule, const std::string& message,
                  std::string_view way) {
  catalog.problems.push_back({rule.encrypt.value().place, message + ", which the engine can't open",
                              fmt::format("{}, or set trusted_engine: true.", way), true});
}

bool allows_equality(const Column& column) {
  return policy::allows_equality(column, column.rule->encrypt.value().mode == crypto::Mode::deterministic);
}

bool is_constant_sql(const std::string& expression) {
  const std::string query = "SELECT " + expression;
  const Tokens tokens(query);
  const ParseTree tree(tokens);
  return is_constant(tree.statements().at(0)["targetList"].items().at(0)["val"]);
}

const Column* numbered(const Relation* table, int number) {
  if (table == nullptr) return nullptr;
  const auto found = std::ranges::find(table->columns, number, &Column::number);
  return found == table->columns.end() ? nullptr : &*found;
}

void check_foreign_keys(Catalog& catalog, const Relation& table, const Column& column) {
  for (const auto& [oid, number] : column.refers_to) {
    const Column* other = numbered(catalog.find(oid), number);
    const bool hides_other = other != nullptr && catalog.withholds(other->rule);
    const bool hides_this = catalog.withholds(column.rule);
    if (!hides_this && !hides_other) continue;
    if (hides_this && hides_other && column.rule->encrypt->key == other->rule->encrypt->key &&
        allows_equality(column) && are_joinable(column.value_type, other->value_type))
      continue;
    add_conflict(catalog, *(hides_this ? column.rule : other->rule),
                 "a foreign key on " + column_display(table, column) + " compares an encrypted column",
                 "Make both of its ends deterministic, of one type and under one key");
  }
}

void check_withheld(Catalog& catalog, const Relation& table, const Column& column) {
  const std::string name = column_display(table, column);
  const auto conflict = [&](const std::string& message, std::string_view way) {
    add_conflict(catalog, *column.rule, message, way);
  };
  if (!column.computed_on_by.empty())
    conflict(fmt::format("{} computes on {}", column.computed_on_by, name), "Drop it");
  if (column.identity || (!column.default_sql.empty() && !is_constant_sql(column.default_sql)))
    conflict("a default that is no constant fills " + name, "Drop the default");
  for (const Index& index : table.indexes) {
    if (!index.unique || std::ranges::count(index.keys, column.name) == 0 || allows_equality(column))
      continue;
    conflict(fmt::format("the unique index {} compares {}", display_name(index.name), name),
             "Make the column deterministic, of a type whose equal values are stored alike");
  }
}

void check_type(Catalog& catalog, const Relation& table, const Column& column) {
  std::string cause;
  if (column.domain) cause = "its type is a domain";
  if (!can_be_sealed(column.value_type.oid)) cause = "it is of type " + column.type;
  if (column.generated) cause = "it is generated";
  if (table.kind != 'r' && table.kind != 'p') cause = "it is not in a plain table";
  if (cause.empty()) return;
  catalog.problems.push_back(
      {column.rule->encrypt.value().place,
       fmt::format("{} can't be encrypted, since {}", column_display(table, column), cause),
       "Strings, bytea, numbers, boolean, date, timestamps, uuid, json and jsonb can."});
}

// Code made around Trias must not be run on ciphertext either.
void check_view(Catalog& catalog, Relation& view) {
  for (const ColumnRule* rule : view.computes_on) {
    if (!catalog.withholds(rule)) continue;
    add_conflict(catalog, *rule,
                 fmt::format("view {} computes on {}", view.display(), display_name(rule->name)),
                 "Have the view only pass the column on");
    if (view.fault.empty()) view.fault = catalog.problems.back().message;
  }
}

bool selects_star(const Tokens& tokens) {
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens.is(index, "*") && is_one_of(tokens, index - 1, {"select", "distinct", "returning", ",", "."}))
      return true;
  }
  return false;
}

// Whether a whole row of the table is used, under its name or an alias.
bool takes_row(const Tokens& tokens, std::string_view table) {
  NameSet names{std::string(table)};
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens.spelling(index) == table)
      names.emplace(tokens.spelling(index + (tokens.is(index + 1, "as") ? 2 : 1)));
  }
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const bool is_name =
        tokens.has_kind(index, TokenKind::word) || tokens.has_kind(index, TokenKind::quoted_name);
    if (!is_name || !names.contains(tokens.spelling(index))) continue;
    const bool starts_value = is_one_of(tokens, index - 1, {"select", "returning", "(", ","});
    const bool ends_value = is_one_of(tokens, index + 1, {")", ",", "::", "from", "into"});
    if ((starts_value && ends_value) ||
        (tokens.is(index - 1, "table") && !tokens.is(index - 2, "lock") && !tokens.is(index - 2, "truncate")))
      return true;
  }
  return false;
}

// Other than to return it, or to name one of its fields.
bool takes_trigger_row(const Tokens& tokens) {
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens.is(index, "return") && tokens.is(index + 1, "coalesce") && tokens.is(index + 7, ";"))
      index += 7;
    if (!is_one_of(tokens.spelling(index), {"new", "old"})) continue;
    if (tokens.is(index + 1, ".") ? tokens.is(index + 2, "*") : !tokens.is(index - 1, "return")) return true;
  }
  return false;
}

std::string key_approval(const Column& column) { return fmt::format("decrypt key {}", column.slot->key); }

std::string column_approval(const Relation& table, const Column& column) {
  return fmt::format("{} in {}.{}", key_approval(column), table.oid, column.number);
}

bool may_decrypt(const Catalog& catalog, const NameSet& approvals, const Relation& table,
                 const Column& column) {
  if (table.is_view()) return !column.is_opaque() || approvals.contains(key_approval(column));
  return approvals.contains(column_approval(table, column)) ||
         std::ranges::any_of(table.parents, [&](std::uint32_t oid) {
           const Relation* parent = catalog.find(oid);
           const Column* inherited = parent != nullptr ? parent->column(column.name) : nullptr;
           return inherited != nullptr && inherited->slot != nullptr &&
                  may_decrypt(catalog, approvals, *parent, *inherited);
         });
}

}  // namespace

NameSet decryption_approvals(const Catalog& in_force, const Catalog& proposed) {
  NameSet approvals;
  for (const auto& [oid, table] : proposed.by_oid) {
    for (const Column& column : table->columns) {
      const Column* before = numbered(in_force.find(oid), column.number);
      if (!table->is_view() && column.is_stray && before != nullptr && !before->is_stray)
        approvals.insert({key_approval(column), column_approval(*table, column)});
    }
  }
  return approvals;
}

void mark_strays(Catalog& catalog, const NameSet& approvals, bool in_views) {
  for (auto& [name, relation] : catalog.relations) {
    if (relation.is_view() != in_views) continue;
    for (Column& column : relation.columns) {
      if (column.slot == nullptr || column.encryption() != nullptr ||
          may_decrypt(catalog, approvals, relation, column))
        continue;
      column.is_stray = true;
      if (relation.fault.empty())
        relation.fault = column_display(relation, column) + " holds encrypted values, but has no rule";
    }
  }
}

bool allows_equality(const Column& column, bool deterministic) {
  return deterministic && !column.inexact && has_exact_equality(column.value_type);
}

void check_encryption(Catalog& catalog) {
  for (auto& [name, relation] : catalog.relations) {
    if (relation.is_view()) {
      check_view(catalog, relation);
      continue;
    }
    for (const Column& column : relation.columns) {
      check_foreign_keys(catalog, relation, column);
      if (column.encryption() != nullptr) check_type(catalog, relation, column);
      if (catalog.withholds(column.rule)) check_withheld(catalog, relation, column);
    }
  }
}

void check_trigger(Catalog& catalog, const Relation& table, const std::vector<std::string>& transitions,
                   const std::string& trigger, std::string_view text) {
  const Tokens tokens(text);
  const Mentions mentions(tokens);
  const bool takes_all =
      takes_trigger_row(tokens) || std::ranges::any_of(transitions, [&](const std::string& name) {
        return selects_star(tokens) || takes_row(tokens, name);
      });
  for (const Column& column : table.columns) {
    if (!catalog.withholds(column.rule)) continue;
    if (!takes_all && (transitions.empty() || !mentions.names.contains(column.name))) continue;
    add_conflict(catalog, *column.rule, fmt::format("{} reads {}", trigger, column_display(table, column)),
                 "Have its routine name only the other columns");
  }
}

void check_encryption(Catalog& catalog, const std::string& routine, std::string_view text) {
  const Tokens tokens(text);
  const Mentions mentions(tokens);
  const bool takes_all = selects_star(tokens);
  std::set<const ColumnRule*> reported;
  for (const auto& [name, relation] : catalog.relations) {
    const bool names_relation = mentions.relations.contains(name);
    const bool takes_columns = names_relation && (takes_all || takes_row(tokens, name));
    const bool may_be_trigger = mentions.names.contains("new") || mentions.names.contains("old");
    for (const Column& column : relation.columns) {
      const bool reads =
          takes_columns || (mentions.names.contains(column.name) && (names_relation || may_be_trigger));
      if (!reads || !catalog.withholds(column.rule) || !reported.insert(column.rule).second) continue;
      add_conflict(catalog, *column.rule,
                   fmt::format("{} reads {}", routine, column_display(relation, column)), "Drop the routine");
    }
  }
}

}  // namespace trias::policy
