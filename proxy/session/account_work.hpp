// Statements on accounts. Each changes the engine's role inside the client's transaction, beside a marker.
// The store follows once the marker shows that the transaction has committed.
#pragma once

#include <vector>

#include "proxy/session/seat.hpp"

namespace trias::proxy {

class AccountWork {
 public:
  explicit AccountWork(const Seat& seat) : seat_(seat) {}

  bool is_pending() const { return !pending_.empty(); }
  // Throws a Refusal.
  wire::Task<> run(const policy::RoleStatement& statement, const policy::Subject& subject,
                   ExecutionPointer execution);
  // Once the transaction has ended.
  wire::Task<> close();

 private:
  struct Change {
    std::string marker;
    policy::RoleStatement statement;  // with a verifier in place of the password
    policy::AdminRole target_role = policy::AdminRole::none;
    std::uint32_t role_oid = 0;
    std::int64_t valid_until = 0;
  };

  std::string guard_script(const policy::RoleStatement& statement) const;
  std::string script_for(const Change& change) const;
  void record(const Change& change, Store& store) const;
  void record_alteration(const Change& change, Account& account) const;

  const Seat& seat_;
  std::vector<Change> pending_;
};

}  // namespace trias::proxy
