// Who a statement runs as, and what the policy lets them see.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/model/policy.hpp"

namespace trias::policy {

enum class AdminRole : std::uint8_t { none, data, security, audit };

// "data", "security", "audit", or "none".
std::string_view role_name(AdminRole role);

enum class Sight : std::uint8_t { plain, masked, nullified, omitted };

// Refers into the policy, which must outlive it.
class Subject {
 public:
  // An entry under `users` counts only for a claimed account that is no administrator. An `end_user` who has
  // an entry narrows every answer to what both may do; any other is ignored.
  Subject(const Policy& policy, std::string account, AdminRole role, bool claimed,
          std::string_view end_user = {});

  const std::string& account() const { return account_; }
  AdminRole role() const { return role_; }
  bool claimed() const { return claimed_; }
  bool has_entry() const { return !people_.empty(); }
  bool is_narrowed() const { return people_.size() > 1; }
  bool has_clearance() const;
  bool reads(const Label& label) const;
  // Whether a list of users and roles includes this subject.
  bool is_among(const std::set<std::string>& names) const;
  Sight sight_of(const ColumnRule& column) const;

 private:
  struct Person {
    std::string_view name;
    const UserEntry* entry;
  };
  const Policy* policy_;
  std::string account_;
  AdminRole role_;
  bool claimed_;
  std::vector<Person> people_;
};

}  // namespace trias::policy
