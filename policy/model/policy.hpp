// A policy as its file states it, before it meets any database.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "crypto/sealing.hpp"
#include "policy/model/labels.hpp"

namespace trias::policy {

// Counted from 1; line 0 means the fault has no place in the file.
struct Place {
  int line = 0;
  int column = 0;
};

struct Problem {
  Place place;
  std::string message;
  std::string help;               // a suggestion or the way forward; may be empty
  bool is_beyond_engine = false;  // an untrusted engine can't do it, as opposed to the policy forbidding it
};

// what() has a "FILE:LINE:COLUMN: message" line for each problem, with its help indented below.
struct PolicyError : std::runtime_error {
  PolicyError(std::string_view file, std::vector<Problem> found);
  std::vector<Problem> problems;
};

// "did you mean X?" for the nearest candidate, or nothing if none is near.
std::string suggest(std::string_view written, const std::vector<std::string>& candidates);

// Names as the catalog holds them: unquoted, or folded to lower case. No database means the default one.
struct ObjectName {
  std::string database;
  std::string schema;
  std::string name;
  std::string display() const;
};

enum class LoginMethod : std::uint8_t { password, certificate, ldap };

// As the file spells them, in the order of LoginMethod.
constexpr std::array<std::string_view, 3> login_names = {"password", "certificate", "ldap"};
constexpr std::string_view login_name(LoginMethod method) { return login_names[std::to_underlying(method)]; }

struct UserEntry {
  Place place;
  std::optional<Label> clearance;
  std::optional<Label> write;  // set whenever clearance is
  bool relabel = false;
  std::set<std::string> roles;
  LoginMethod login = LoginMethod::password;
};

struct Mask {
  enum class Kind { redact, nullify, value, keep_first, keep_last, email, year, hash };
  Place place;
  Kind kind = Kind::redact;
  std::string value;             // Kind::value
  int keep = 0;                  // Kind::keep_first and keep_last
  std::set<std::string> except;  // users and roles
};

// As the file spells them, in the order of Mask::Kind.
constexpr std::array<std::string_view, 8> mask_names = {"redact",    "nullify", "value", "keep_first",
                                                        "keep_last", "email",   "year",  "hash"};

struct Encryption {
  Place place;
  crypto::Mode mode = crypto::Mode::randomized;
  crypto::Cipher cipher = crypto::Cipher::aes;
  std::string key;  // by default, the column's full name
};

struct ColumnRule {
  Place place;
  std::string name;
  std::optional<Label> label;
  bool nullify_when_hidden = false;
  bool pending = false;
  std::optional<Mask> mask;
  std::optional<Encryption> encrypt;
};

// Exactly one of label_column and label_from is set.
struct RowRule {
  Place place;
  std::string label_column;
  std::string label_from;
  std::optional<Label> unlabelled;
};

struct TableRule {
  Place place;
  ObjectName name;
  bool pending = false;
  std::optional<RowRule> rows;
  std::vector<ColumnRule> columns;
};

struct RoutineRule {
  Place place;
  ObjectName name;
  bool everyone = false;
  std::set<std::string> callers;  // users and roles
};

struct Policy {
  LabelScheme labels;
  std::map<std::string, UserEntry, std::less<>> users;
  std::vector<TableRule> tables;
  std::vector<RoutineRule> routines;
  std::set<std::string> approved;  // "sha256:" and 64 lower-case hex digits
  bool trusted_engine = false;

  LoginMethod login_of(std::string_view account) const;
};

// Throws PolicyError with every problem found. `file` is only for messages.
Policy load_policy(std::string_view text, std::string_view file);

}  // namespace trias::policy
