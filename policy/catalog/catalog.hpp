// A policy bound to one database: its protected tables, the views over them, and its stored code.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/catalog/builtins.hpp"
#include "policy/model/policy.hpp"
#include "policy/sql/mentions.hpp"
#include "policy/values/values.hpp"

namespace trias::policy {

// One way to store an encrypted column: a declared type under one version of a key.
struct Slot {
  int id = 0;
  std::uint32_t key = 0;
  std::string key_check;
  bool deterministic = false;
  bool trusted = false;      // the engine opens its values
  std::uint32_t domain = 0;  // the column's type in the engine
  std::uint32_t stored = 0;  // and that domain's base type
  // As clients see it.
  ValueType type;
  int size = 0;
  char storage = 0;
  std::uint32_t collation = 0;
};

struct Column {
  std::string name;
  int number = 0;
  std::string type;       // as SQL, with domains and slots resolved
  std::string type_name;  // pg_type.typname
  char category = 0;      // pg_type.typcategory
  ValueType value_type;
  std::string collation;  // as SQL, if it isn't the type's
  std::string default_sql;
  const Slot* slot = nullptr;  // how it is stored now, which may lag behind its rule
  bool is_stray = false;       // sealed, though no policy encrypts it or has said to decrypt it
  bool domain = false;
  bool identity = false;
  bool inexact = false;                                  // its collation takes different texts for equal
  std::string computed_on_by;                            // a check or another stored expression
  std::vector<std::pair<std::uint32_t, int>> refers_to;  // by foreign keys: tables and column numbers
  bool generated = false;
  bool partitions = false;
  std::string bound_to;     // its name in the policy when last installed
  std::string policy_name;  // its name in the policy now; empty if the policy doesn't name it
  const ColumnRule* rule = nullptr;

  // A scan of an index on a protected column would give rows in the order of its real values.
  std::set<const ColumnRule*> sorted_by;  // the protected keys of the indexes that hold this column
  bool is_sort_key = false;               // it is such a key
  NameSet anchors;                        // for a view's: columns that can't be had from those indexes

  // The protected columns that share a check, an index expression or a generated column with it. Whether a
  // new value passes would tell of theirs.
  std::set<const ColumnRule*> weighed_against;

  const Encryption* encryption() const {
    return rule != nullptr && rule->encrypt ? &*rule->encrypt : nullptr;
  }
  // Whether the engine holds it as bytes that only the proxy can open.
  bool is_opaque() const { return slot != nullptr && !slot->trusted; }
};

struct Index {
  std::uint32_t oid = 0;
  std::string name;
  bool primary = false;
  bool unique = false;
  bool plain = false;      // not unique, partial or on an expression
  bool leakproof = false;  // usable under row security
  std::vector<std::string> columns;
  std::vector<std::string> keys;  // those by which it is ordered
};

// A protected table, one of its partitions or children, or a view that reads one.
struct Relation {
  std::uint32_t oid = 0;
  std::string schema;
  std::string name;
  char kind = 0;  // pg_class.relkind
  std::string owner;
  std::vector<Column> columns;
  bool labelled = false;  // it is, or reads, a table with row labels
  std::string fault;      // why it must be refused, if it must

  // Tables.
  const TableRule* rule = nullptr;
  std::string bound_to;
  std::string installed_label;
  bool guard_intact = false;
  bool own_row_security = false;
  bool has_own_policies = false;
  bool had_row_security = false;  // before it was labelled
  bool had_force = false;
  bool has_default_partition = false;
  std::vector<Index> indexes;
  std::vector<std::string> parts;
  std::vector<std::uint32_t> parents;

  // Views.
  std::string definition;
  std::vector<std::uint32_t> sources;
  bool bypasses_labels = false;             // its owner isn't held to row security
  std::set<const ColumnRule*> computes_on;  // protected columns that it does more with than pass on
  std::set<const TableRule*> rules;         // of every table behind it; for a table, its own

  bool is_view() const { return kind == 'v'; }
  bool has_slot(bool trusted) const;
  const Column* column(std::string_view wanted) const;
  std::string display() const;
  std::string sql_name() const;
};

// Stored code that needs the security administrator's approval.
struct StoredCode {
  std::string name;  // "routine public.f(integer)"
  std::string reason;
  std::string digest;
  std::string sql;
  bool stands_as_found = false;  // needs none if it was there when the policy was applied
  bool listed = false;           // under `routines`, or uses only routines that are
  bool approved = false;
  std::string relation;  // whose use runs it
};

// A routine that can do what a client's own statement couldn't.
struct PrivilegedRoutine {
  std::string signature;
  std::string digest;
  const RoutineRule* rule = nullptr;
  bool takes_one_argument = false;
  bool approved = false;
  bool opaque = false;  // may read any table
  std::set<const TableRule*> reads;
};

// A routine that reaches protected data, and that a relation's own code calls.
struct IndirectCall {
  std::string routine;
  bool on_write = false;
  bool is_callers = false;  // its result can reach the client, who must then be among its callers
};

// A foreign key's action, which shows the rows that hold a given value in a protected column.
struct Link {
  const ColumnRule* rule = nullptr;
  std::string column;  // for display
  bool on_delete = false;
  bool on_any_update = false;
  std::vector<std::string> keys;  // whose update sets it off
};

struct Catalog {
  std::shared_ptr<const Policy> policy;
  std::vector<const TableRule*> rules;  // those for this database
  std::string fingerprint;
  std::shared_ptr<const Builtins> builtins;
  bool is_bundled = false;
  bool trusts_engine = false;
  std::int64_t conversions = 0;
  std::map<int, Slot> slots;
  std::vector<Problem> problems;  // what makes the policy unenforceable here
  std::vector<Problem> missing;   // names that match nothing and aren't pending

  std::multimap<std::string, Relation, std::less<>> relations;
  NameSet protected_names;  // of tables, whether or not they exist
  NameSet ambiguous;        // names of relations here that may also mean another
  NameSet referenced;       // tables from which a foreign key's cascade reaches a protected one
  std::multimap<std::string, std::string, std::less<>> cascades;  // to the tables that a change there changes
  std::multimap<std::string, Link, std::less<>> links;  // by the relation whose change sets them off
  NameSet supports;  // types, sequences and indexes that protected tables rest on

  std::vector<StoredCode> code;
  std::multimap<std::string, PrivilegedRoutine, std::less<>> privileged;
  std::multimap<std::string, IndirectCall, std::less<>> indirect;  // by the relation, or a view of it
  NameSet tainted;            // relations whose use would run unapproved code
  NameSet copies;             // materialized views of protected data
  Mentions trusted_mentions;  // of code that sees raw values: a namesake would be handed them

  NameSet citus_functions;
  NameSet labelled_on_workers;  // as plans name them

  const Relation* find(std::string_view schema, std::string_view name) const;
  const Relation* find(std::uint32_t oid) const;
  bool is_sensitive(std::string_view name) const {
    return relations.contains(name) || protected_names.contains(name);
  }

  // Whether the policy keeps the column's values from the engine.
  bool withholds(const ColumnRule* rule) const { return rule != nullptr && rule->encrypt && !trusts_engine; }

  std::map<std::uint32_t, Relation*> by_oid;
};

// The policy's tables in one database.
std::vector<const TableRule*> rules_for(const Policy& policy, std::string_view database, bool is_default);
std::string rule_key(const TableRule& rule);

// Queries for the control role. The first gives what bind_catalog reads.
std::string describe_query(const std::vector<const TableRule*>& rules);
std::string fingerprint_query(const std::vector<const TableRule*>& rules);

struct Binding {
  std::shared_ptr<const Policy> policy;
  std::string database;
  bool is_default = false;
  std::shared_ptr<const Builtins> builtins;
  NameSet approvals;  // of stored code, besides those that the policy lists, and of decryptions
  bool is_bundled = false;
};

std::shared_ptr<const Catalog> bind_catalog(const Binding& binding, std::string_view description);

// The relations whose meaning differs. `tightened` are those for which an older rewrite would show too much.
struct CatalogChange {
  NameSet changed;
  NameSet tightened;
};
CatalogChange compare_catalogs(const Catalog* before, const Catalog& after);

}  // namespace trias::policy
