// What is to be done with one statement.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "policy/decide/roles.hpp"
#include "policy/rewrite/copy.hpp"
#include "policy/rewrite/origins.hpp"
#include "policy/rewrite/rewrite.hpp"
#include "policy/sealed/sealing.hpp"
#include "policy/watch/footprint.hpp"

namespace trias::policy {

enum class Route : std::uint8_t {
  forward,
  copy_in,
  elevated,    // an approved write, which runs on all rows
  checked,     // DDL, whose effect on the catalog is judged before it can commit
  roles,       // carried out by Trias
  audit_rule,  // AUDIT and NOAUDIT, which Trias also carries out
};

// What a statement does to its session.
enum class Effect : std::uint8_t {
  none,
  begins,     // BEGIN and SAVEPOINT
  ends,       // a transaction, or part of one
  two_phase,  // PREPARE TRANSACTION
  setting,    // SET, RESET and SHOW
  discard,    // DISCARD ALL
  // These name a prepared statement or a cursor in Plan::handle; an empty name is ALL.
  prepare,
  execute,
  deallocate,
  declare,
  fetch,
  close,
};

// What the tokens alone say.
struct Outline {
  std::string action;  // "select", "create table"
  std::string shape;   // the text without its values
  NameSet relations;   // for the audit log
  NameSet names;       // all that could be a relation's or a routine's
  Effect effect = Effect::none;
  std::string handle;
  std::string savepoint;    // that it makes, releases or rolls back to
  NameSet actions;          // its own, and those of the statements inside it
  bool only_reads = false;  // or only steers its session
  bool may_change_schema = false;
  bool may_set_end_user = false;
  bool imports_snapshot = false;
  bool is_binary_cursor = false;
  bool outlives_transaction = false;  // a cursor WITH HOLD
};

struct NewType {
  std::string sql;  // as the client wrote it
  std::string column;
  std::optional<ValueType> must_widen;  // the old type, if the engine can't open the values
};

// An approved change to the type of an encrypted column, which goes straight to a slot of the new type.
struct Retyping {
  NewType type;
  std::uint32_t key = 0;
};

struct Plan : Outline {
  Footprint footprint;
  // `relations` and the footprint's names, each followed by a NUL.
  struct {
    std::string objects, columns, masked, hidden, decrypted, policy_rules;
  } lists;
  void make_lists();

  std::optional<Refusal> refusal;
  Route route = Route::forward;
  Edits edits;
  HiddenColumns hidden;
  Origins origins;

  bool sensitive = false;   // touches protected data
  bool is_routine = false;  // is recorded only if it fails, or an audit rule asks
  bool quiet = false;       // its notices would count hidden rows
  bool reusable = false;    // for any statement that differs only in its values
  // It copies a labelled table of which the policy hides nothing, so it may run with row_security off.
  bool copies_whole_table = false;

  std::string digest;   // of a statement that may need approval
  std::string concern;  // why it does
  bool approved = false;

  std::optional<Sealing> sealing;
  std::optional<Retyping> retyping;
  std::optional<Staging> staging;
  std::string preparation;  // a script to run before it, as the control role
  std::string database;     // one that it needs nobody to be connected to
  std::optional<RoleStatement> roles;
};

}  // namespace trias::policy
