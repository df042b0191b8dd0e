#include "policy/decide/ddl.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/catalog/routine_body.hpp"
#include "policy/decide/everyday.hpp"
#include "policy/decide/queries.hpp"
#include "policy/install/install.hpp"
#include "policy/install/slots.hpp"
#include "policy/sealed/flow.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

Node option(Node statement, std::string_view list, std::string_view name) {
  for (const Node& item : statement[list].items()) {
    if (item["defname"].text() == name) return item["arg"];
  }
  return {};
}

bool is_relation_kind(std::string_view kind) {
  return is_one_of(kind, {"OBJECT_TABLE", "OBJECT_VIEW", "OBJECT_MATVIEW", "OBJECT_FOREIGN_TABLE",
                          "OBJECT_SEQUENCE", "OBJECT_INDEX"});
}

// The relations that are given as lists of names. The name of a table's part comes after the table's.
std::vector<std::vector<std::string>> listed_relations(Node statement) {
  std::vector<std::vector<std::string>> names;
  const auto add = [&](Node object, std::string_view kind) {
    const bool is_part = is_one_of(kind, {"OBJECT_TRIGGER", "OBJECT_RULE", "OBJECT_POLICY", "OBJECT_COLUMN"});
    std::vector<std::string> name = object.texts();
    if (is_part && !name.empty()) name.pop_back();
    if (!name.empty() && (is_part || is_relation_kind(kind))) names.push_back(std::move(name));
  };
  if (statement.is("DropStmt")) {
    for (const Node& object : statement["objects"].items()) add(object, statement["removeType"].text());
  }
  if (is_one_of(statement.type(), {"AlterExtensionContentsStmt", "SecLabelStmt"}))
    add(statement["object"], statement["objtype"].text());
  if (statement["sequence"]) add(option(statement, "options", "owned_by"), "OBJECT_COLUMN");
  return names;
}

std::string name_concern(std::string_view name, const Catalog& catalog) {
  if (catalog.protected_names.contains(name))
    return "gives a relation the name of the protected table " + display_name(name);
  if (!catalog.trusted_mentions.relations.contains(name)) return {};
  return "gives a relation a name that approved code uses, " + display_name(name);
}

// The table that a policy awaits may be created, since it is protected before its transaction commits.
bool is_awaited(Node range_var, const Catalog& catalog) {
  const std::string_view name = range_var["relname"].text();
  return range_var["relpersistence"].text() != "t" &&
         std::ranges::any_of(catalog.rules, [&](const TableRule* rule) {
           return rule->name.name == name &&
                  is_one_of(range_var["schemaname"].text(), {"", rule->name.schema}) &&
                  catalog.find(rule->name.schema, name) == nullptr;
         });
}

class Ddl {
 public:
  Ddl(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context, Plan& plan)
      : statement_(statement),
        tokens_(tokens),
        viewer_(viewer),
        catalog_(viewer.catalog),
        context_(context),
        plan_(plan) {}

  void decide() {
    find_tables(statement_);
    if (is_one_of(statement_.type(), {"GrantStmt", "CommentStmt", "AlterDefaultPrivilegesStmt"})) return;
    plan_.quiet = is_one_of(statement_.type(), {"VacuumStmt", "ClusterStmt", "ReindexStmt"}) &&
                  (!tables_.empty() || !(statement_["rels"] || statement_["relation"]));
    if (statement_.is("VacuumStmt")) return;
    std::string concern = find_concern(statement_);
    if (!cannot_be_undone() && (!concern.empty() || may_change_protection())) plan_.route = Route::checked;
    require_approval(tokens_, context_, std::move(concern), plan_);
    if (statement_.is("TruncateStmt")) {
      for (const Node& table : statement_["relations"].items())
        pin_schema(viewer_, tokens_, table, plan_.edits);
    }
    if (statement_.is("IndexStmt") && cannot_be_undone()) check_concurrent_index();
    if (statement_.is("ViewStmt") && !catalog_.slots.empty()) trace_view();
    if (!is_one_of(statement_.type(), {"AlterTableStmt", "IndexStmt"})) return;
    const Relation* table = viewer_.resolve(statement_["relation"]);
    if (table == nullptr) return;
    settle_foreign_keys(*table);
    if (statement_.is("IndexStmt")) return drop_pattern_classes(*table);
    if (plan_.approved) free_label_columns(*table);
    keep_sealed(*table);
  }

 private:
  void add_table(const Relation* relation) {
    if (relation == nullptr) return;
    note_relation(*relation, plan_);
    if (!relation->is_view()) tables_.push_back(relation);
  }

  void find_tables(Node root) {
    for (const std::vector<std::string>& name : listed_relations(statement_)) {
      plan_.relations.insert(name.back());
      add_table(viewer_.resolve(name.size() > 1 ? name[name.size() - 2] : "", name.back()));
    }
    std::set<std::int64_t> harmless;  // by location
    root.for_each_descendant([&](Node node) {
      if (node.is("TableLikeClause")) harmless.insert(node["relation"]["location"].integer());
      if (node.is("CreateStmt")) harmless.insert(node["relation"]["location"].integer());
      if (!node["relname"] || !node["relpersistence"]) return;
      plan_.relations.emplace(node["relname"].text());
      if (!harmless.contains(node["location"].integer())) add_table(viewer_.resolve(node));
    });
  }

  // These commit as they go, so nothing can be judged after them.
  bool cannot_be_undone() const {
    return is_one_of(statement_.type(), {"ClusterStmt", "ReindexStmt", "AlterSystemStmt",
                                         "CreateTableSpaceStmt", "DropTableSpaceStmt"}) ||
           (is_one_of(statement_.type(), {"IndexStmt", "DropStmt"}) && statement_["concurrent"].flag()) ||
           (statement_.is("AlterTableStmt") && tokens_.is(clause_end(tokens_, 0, {}) - 1, "concurrently"));
  }

  // The common DDL of running applications is spared the lock and the check.
  bool may_change_protection() const {
    const auto is_known = [&](const std::string& name) {
      return catalog_.is_sensitive(name) || catalog_.supports.contains(name);
    };
    if (statement_.is("DoStmt")) return false;
    if (std::ranges::any_of(plan_.names, is_known) || plan_.names.contains("cascade"))
      return !statement_.is("TruncateStmt");
    if (statement_.is("DropStmt")) return !is_relation_kind(statement_["removeType"].text());
    if (!is_one_of(statement_.type(),
                   {"CreateStmt", "IndexStmt", "TruncateStmt", "CreateSeqStmt", "RefreshMatViewStmt"}))
      return true;
    bool may_call = false;
    statement_.for_each_descendant([&](Node node) {
      may_call = may_call ||
                 is_one_of(node.type(), {"FuncCall", "A_Expr", "A_Indirection", "ColumnRef", "TypeCast",
                                         "TableLikeClause"}) ||
                 node["inhRelations"];
    });
    return may_call;
  }

  std::string find_concern(Node statement) {
    if (statement.is("CreateSchemaStmt")) {
      for (const Node& element : statement["schemaElts"].items()) {
        if (std::string found = find_concern(element); !found.empty()) return found;
      }
      return {};
    }
    if (is_one_of(statement.type(), {"CreateFunctionStmt", "DoStmt"})) return body_concern(statement);
    for (std::string found :
         {naming_concern(statement), table_concern(statement), reach_concern(statement)}) {
      if (!found.empty()) return found;
    }
    if (statement.is("RuleStmt")) return "stores a rule, which rewrites other accounts' statements";
    if (statement.is("CreateExtensionStmt") && !is_safe_extension(statement["extname"].text())) {
      return "adds an extension that is not among those known to be safe";
    }
    return stored_call_concern(statement, catalog_, context_.builtins);
  }

  std::string body_concern(Node statement) {
    const bool stored = statement.is("CreateFunctionStmt");
    const char* options = stored ? "options" : "args";
    const Node language = option(statement, options, "language");
    const Node source = option(statement, options, "as");
    std::string_view text = stored && source ? source.items().at(0).text() : source.text();
    if (statement["sql_body"]) {
      const std::size_t start = clause_end(tokens_, 0, {"return", "begin"});
      if (start < tokens_.size()) text = tokens_.text().substr(tokens_[start].end);
    }
    const RoutineBody body(language ? language.text() : stored ? "sql" : "plpgsql", text);
    if (!stored) plan_.names.insert(body.mentions.names.begin(), body.mentions.names.end());
    const std::string concern = body.concern(catalog_, context_.builtins);
    return concern.empty() ? ""
                           : fmt::format("{} that {}", stored ? "stores a routine" : "runs a block", concern);
  }

  std::string naming_concern(Node statement) const {
    const Node table = statement.is("CreateStmt") ? statement["relation"] : Node();
    if (table && is_awaited(table, catalog_)) return {};
    if (table && statement["if_not_exists"].flag() && table["schemaname"] &&
        viewer_.resolve(table) != nullptr)
      return {};
    for (const Node& created : {table, statement["view"], statement["base"]["relation"], statement["typevar"],
                                statement.is("CreateSeqStmt") ? statement["sequence"] : Node()}) {
      if (std::string found = new_name_concern(created, catalog_); !found.empty()) return found;
    }
    if (is_relation_kind(statement["renameType"].text()))
      return name_concern(statement["newname"].text(), catalog_);
    if (statement.is("AlterObjectSchemaStmt") && statement["relation"])
      return new_name_concern(statement["relation"], catalog_);
    // A domain's checks would be handed the values that approved code casts to a type of that name.
    const bool renames_type = is_one_of(statement["renameType"].text(), {"OBJECT_DOMAIN", "OBJECT_TYPE"});
    std::vector<std::string> type = statement["domainname"].texts();
    if (renames_type) type.emplace_back(statement["newname"].text());
    if (type.empty() || !catalog_.trusted_mentions.names.contains(type.back())) return {};
    return "gives a type a name that approved code uses, " + display_name(type.back());
  }

  std::string table_concern(Node statement) const {
    if (tables_.empty() || statement.is("ViewStmt") || statement.is("GrantStmt")) return {};
    if (tables_.size() == 1 && is_everyday(statement, *tables_.front())) return {};
    return "touches the protected table " + tables_.front()->display();
  }

  // The ways to reach a protected table without naming it.
  std::string reach_concern(Node statement) const {
    const std::string_view type = statement.type();
    if (type == "TruncateStmt" && statement["behavior"].text() == "DROP_CASCADE" &&
        first_common(plan_.relations, catalog_.referenced) != nullptr) {
      return "cascades to a protected table";
    }
    if (type == "RefreshMatViewStmt" && catalog_.copies.contains(statement["relation"]["relname"].text())) {
      return "refreshes a materialized view that needed approval";
    }
    const bool sweeps = type == "AlterTableMoveAllStmt" ||
                        (is_one_of(type, {"ClusterStmt", "ReindexStmt"}) && !statement["relation"]);
    if (sweeps) return "reaches every table, protected ones too";
    if (!type.starts_with("Alter") && !is_one_of(type, {"DropStmt", "RenameStmt", "ReindexStmt"})) return {};
    for (const std::string& name : altered_names(statement)) {
      const bool is_schema =
          is_one_of("OBJECT_SCHEMA", {statement["removeType"].text(), statement["renameType"].text(),
                                      statement["objectType"].text(), statement["objtype"].text()});
      const auto holds = [&](const auto& entry) {
        return !entry.second.is_view() && entry.second.schema == name;
      };
      if (is_schema ? std::ranges::any_of(catalog_.relations, holds)
                    : catalog_.supports.contains(name) && !catalog_.is_sensitive(name)) {
        return "changes " + display_name(name) + ", on which a protected table rests";
      }
    }
    return {};
  }

  static std::vector<std::string> altered_names(Node statement) {
    std::vector<std::string> names{std::string(statement["relation"]["relname"].text()),
                                   std::string(statement["sequence"]["relname"].text())};
    if (statement["renameType"].text() == "OBJECT_SCHEMA") names.emplace_back(statement["subname"].text());
    std::vector<Node> objects = statement["objects"].items();
    objects.insert(objects.end(), {statement["object"], statement["typeName"]});
    for (const Node& object : objects) {
      const std::vector<std::string> parts = (object["names"] ? object["names"] : object).texts();
      names.push_back(parts.empty() ? std::string(object.text()) : parts.back());
    }
    return names;
  }

  void check_concurrent_index() const {
    statement_.for_each_descendant([&](Node node) {
      if (!node.is("FuncCall") || context_.builtins.functions.contains(node["funcname"].texts().back()))
        return;
      if (tables_.empty() && !plan_.approved) return;
      throw unsupported("an index that hands protected data to a routine can't be built CONCURRENTLY",
                        "Leave out CONCURRENTLY.");
    });
  }

  // The engine won't retype a column that a row-security policy uses.
  void free_label_columns(const Relation& table) {
    if (!table.labelled || table.is_view()) return;
    const bool retypes_label = std::ranges::any_of(statement_["cmds"].items(), [&](Node command) {
      const Column* column = table.column(command["name"].text());
      return command["subtype"].text() == "AT_AlterColumnType" && column != nullptr &&
             column->rule == nullptr && !column->policy_name.empty();
    });
    if (!retypes_label) return;
    for (const auto& [oid, member] : catalog_.by_oid) {
      if (member->rule == table.rule) plan_.preparation += strip_table_script(*member);
    }
  }

  // Adding or retyping an encrypted column rewrites the table. The engine then queues a deferred key's check
  // for each row that the transaction updates, and takes no DDL on the table until those have run.
  // SET CONSTRAINTS takes in every constraint of that name in the schema. A constraint trigger among them
  // would run as the control role, so a name that isn't only deferred keys' is passed over.
  void settle_foreign_keys(const Relation& table) {
    const auto refers = [](const Column& column) { return !column.refers_to.empty(); };
    if (!(table.has_slot(false) || table.has_slot(true)) || std::ranges::none_of(table.columns, refers))
      return;
    plan_.preparation += fmt::format(
        "DO $$ DECLARE name text; BEGIN FOR name IN SELECT "
        "format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint "
        "GROUP BY connamespace, conname HAVING bool_or(conrelid = {}) AND "
        "bool_and(contype = 'f' AND condeferred) LOOP "
        "EXECUTE format('SET CONSTRAINTS %1$s IMMEDIATE; SET CONSTRAINTS %1$s DEFERRED', name); END LOOP; "
        "END $$;\n",
        table.oid);
  }

  void trace_values() {
    Rewrite rewrite(viewer_, tokens_, statement_);
    plan_.sealing = trace_sealed_values(rewrite, statement_, true);
    plan_.edits = std::move(rewrite.edits);
  }

  // On an untrusted engine this only refuses, before the engine can fail to find an operator for bytea.
  void trace_view() {
    if (catalog_.trusts_engine) return trace_values();
    Rewrite rewrite(viewer_, tokens_, statement_);
    trace_sealed_values(rewrite, statement_, true);
  }

  void keep_sealed(const Relation& table) {
    if (table.has_slot(false) || table.has_slot(true)) trace_values();
    for (const Node& command : statement_["cmds"].items()) {
      const Column* column = table.column(command["name"].text());
      if (command["subtype"].text() != "AT_AlterColumnType" || column == nullptr || column->slot == nullptr)
        continue;
      if (plan_.retyping || command["def"]["typeName"]["arrayBounds"] || command["def"]["collClause"]) {
        throw unsupported(
            "an encrypted column can't be changed to this type in this statement",
            "Retype one encrypted column at a time, to a type that can be encrypted, without COLLATE.");
      }
      Span type = type_span(tokens_, command["def"]["typeName"]);
      plan_.retyping = {.type = {.column = column_display(table, *column)}, .key = column->slot->key};
      for (std::size_t token = type.first; token < type.end; ++token) {
        // The control role will read it, under other settings.
        plan_.retyping->type.sql
            .append(tokens_.has_kind(token, TokenKind::string) ? "?" : tokens_.source(token))
            .push_back(' ');
      }
      if (column->is_opaque()) {
        plan_.retyping->type.must_widen = column->value_type;
        if (command["def"]["raw_default"]) type.end = end_of_plain_using(command, type);
      }
      plan_.edits.replace(type.first, type.end, std::string(lent_type));
    }
  }

  // Migration tools write USING c::T, which says no more than TYPE T.
  std::size_t end_of_plain_using(Node command, Span type) const {
    const Node cast = command["def"]["raw_default"];
    const Node value = cast.is("TypeCast") ? cast["arg"] : cast;
    const auto words = [&](Span span) {
      std::vector<std::string_view> all;
      for (std::size_t token = span.first; token < span.end; ++token)
        all.push_back(tokens_.is_name(token) ? tokens_.spelling(token) : tokens_.source(token));
      return all;
    };
    if (!value.is("ColumnRef") || Reference(value).name != command["name"].text() ||
        (cast.is("TypeCast") &&
         (cast["typeName"]["arrayBounds"] || words(type_span(tokens_, cast["typeName"])) != words(type)))) {
      throw unsupported(fmt::format("USING can't compute on {}, since the engine has no key",
                                    plan_.retyping.value().type.column),
                        "Leave out USING, or add a column and have the application fill it.");
    }
    return clause_end(tokens_, type.end, {","});
  }

  // Django gives every indexed string a second index, for LIKE. Sealed values have only the default class.
  void drop_pattern_classes(const Relation& table) {
    for (std::size_t token = 0; token < tokens_.size(); ++token) {
      if (!tokens_.is_name(token) ||
          !is_one_of(tokens_.spelling(token),
                     {"text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops"}))
        continue;
      const std::size_t first = tokens_.is(token - 1, ".") ? token - 2 : token;
      const Column* column = tokens_.is_name(first - 1) ? table.column(tokens_.spelling(first - 1)) : nullptr;
      if (column != nullptr && column->slot != nullptr && is_one_of(tokens_, first - 2, {"(", ","}))
        plan_.edits.replace(first, token + 1, "");
    }
  }

  Node statement_;
  const Tokens& tokens_;
  const Viewer& viewer_;
  const Catalog& catalog_;
  const Context& context_;
  Plan& plan_;
  std::vector<const Relation*> tables_;
};

}  // namespace

void decide_ddl(Node statement, const Tokens& tokens, const Viewer& viewer, const Context& context,
                Plan& plan) {
  Ddl(statement, tokens, viewer, context, plan).decide();
}

bool is_database_statement(Node statement) {
  return is_one_of(statement.type(), {"CreatedbStmt", "DropdbStmt"}) ||
         statement.type().starts_with("AlterDatabase") ||
         is_one_of("OBJECT_DATABASE", {statement["renameType"].text(), statement["objectType"].text()});
}

void decide_database_statement(Node statement, const Tokens& tokens, const Context& context, Plan& plan) {
  const NameSet& guarded = context.protected_databases;
  plan.database = statement["dbname"].text();
  if (statement.is("CreatedbStmt")) plan.database = option(statement, "options", "template").text();
  if (statement.is("AlterOwnerStmt")) plan.database = statement["object"].text();
  if (statement.is("RenameStmt")) {
    plan.database = statement["subname"].text();
    if (guarded.contains(plan.database) || guarded.contains(statement["newname"].text())) {
      throw denied("the policy knows a database by its name, so a protected one can't be renamed",
                   "Have the security administrator take it out of the policy first.");
    }
  }
  if (!guarded.contains(plan.database)) return;
  require_approval(tokens, context, "touches the protected tables of database " + display_name(plan.database),
                   plan);
}

std::string new_name_concern(Node range_var, const Catalog& catalog) {
  return range_var ? name_concern(range_var["relname"].text(), catalog) : "";
}

std::string stored_call_concern(Node statement, const Catalog& catalog, const Builtins& builtins) {
  const bool is_view = is_one_of(statement.type(), {"ViewStmt", "CreateTableAsStmt"});
  std::string concern;
  statement.for_each_descendant([&](Node node) {
    if (!concern.empty()) return;
    if (node["funcname"] && (is_view || node["funcname"].texts().back() != "nextval")) {
      concern = call_concern(node["funcname"].texts().back(), catalog, builtins);
    } else if (node.is("RangeVar") && is_view && !catalog.is_sensitive(node["relname"].text())) {
      concern = read_concern(node["relname"].text(), catalog);
    }
  });
  return concern.empty() ? "" : "stores code that " + concern;
}

}  // namespace trias::policy
