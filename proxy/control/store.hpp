// Control state, in SQLite, out of the data administrator's reach.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/model/subject.hpp"

namespace trias::proxy {

struct Invitation {
  std::string code_hash;
  policy::AdminRole role = policy::AdminRole::none;  // that the holder joins by claiming
  std::int64_t expires = 0;                          // Unix time
};

struct Account {
  std::string name;
  std::uint32_t role_oid = 0;  // of its engine role, so that a namesake is never taken for it
  std::string verifier;        // wire::Verifier's text; empty if it has no password
  policy::AdminRole role = policy::AdminRole::none;
  bool claimed = false;
  std::int64_t valid_until = 0;  // Unix time; 0 for ever
  std::optional<Invitation> invitation;
  policy::LoginMethod login = policy::LoginMethod::password;  // never stored; see standing_under
};

// An approval of stored code, by the digest of its definition.
struct CodeApproval {
  std::string database;
  std::string digest;
  auto operator<=>(const CodeApproval&) const = default;
};

struct PolicyVersion {
  std::int64_t number = 0;  // from 1
  std::int64_t time = 0;    // Unix time
  std::string author;
  std::string text;
  std::set<CodeApproval> approvals;  // of code, as that stood when it was applied, and of decryptions
};

// Safe to use from any thread. Each change is one durable transaction. Failures throw std::runtime_error.
class Store {
 public:
  // Fails if the file exists.
  static void create(const std::filesystem::path& file);
  // Fails if the file is missing, or of a newer format.
  explicit Store(const std::filesystem::path& file);
  ~Store();

  // Served from memory, never waiting for the disk.
  std::optional<Account> account(std::string_view name) const;
  std::vector<Account> accounts() const;
  void put_account(const Account& account);
  void remove_account(std::string_view name);

  std::optional<PolicyVersion> current_policy() const;
  // Gives it the next number and the present time, and returns the number.
  std::int64_t add_policy(const PolicyVersion& version);

  // The newest, as YAML. Earlier versions are kept.
  std::optional<std::string> audit_rules() const;
  void add_audit_rules(const std::string& author, const std::string& text);

  // Code that approved statements created. These outlast the policy that approved the statement.
  std::set<CodeApproval> statement_approvals() const;
  void add_statement_approvals(const std::set<CodeApproval>& approvals);

  // Those that may hold encrypted columns, which can outlast the policy that asked for them.
  std::set<std::string> sealed_databases() const;
  void set_sealed(const std::string& database, bool is_sealed);

  // Texts that carry their own format's version, by kind and name.
  std::map<std::string, std::string> documents(const std::string& kind) const;
  void put_document(const std::string& kind, const std::string& name, const std::string& text);
  void remove_document(const std::string& kind, const std::string& name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trias::proxy
