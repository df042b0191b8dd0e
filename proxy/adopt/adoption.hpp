// Makes accounts of an upstream's roles, and gives its tables to data_admin. Calls block.
#pragma once

#include "proxy/adopt/ledger.hpp"
#include "proxy/adopt/outline.hpp"

namespace trias::proxy {

// With no names, it is for all in the database, and for every role that has a part in that.
struct AdoptionRequest {
  std::string database;
  std::vector<std::string> roles;    // spelt as they log in
  std::vector<std::string> schemas;  // these two as in SQL
  std::vector<std::string> tables;

  bool is_for_all() const { return roles.empty() && schemas.empty() && tables.empty(); }
};

class Adoption {
 public:
  // Changes nothing. Throws a policy::Refusal for a request that makes no sense, and EngineError.
  Adoption(Jurisdiction& jurisdiction, AdoptionRequest request);

  const Outline& outline() const { return outline_; }
  // Differs whenever the changes do.
  std::string subject() const;

  // All or nothing. Make the adoption and call this within one change_accounts.
  void carry_out();

 private:
  void find_roles();
  void take_role(const std::vector<std::string>& row, std::optional<std::string> password);
  void find_objects();

  Jurisdiction& jurisdiction_;
  const AdoptionRequest request_;
  ControlConnection connection_;
  Outline outline_;
  std::vector<AdoptedRole> roles_;
  boost::json::array moves_;
  std::string script_;
};

}  // namespace trias::proxy
