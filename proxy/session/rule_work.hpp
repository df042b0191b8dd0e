// AUDIT and NOAUDIT. Each is checked at once, and takes effect when its transaction commits.
#pragma once

#include "audit/rules/order.hpp"
#include "proxy/session/seat.hpp"

namespace trias::proxy {

class RuleWork {
 public:
  explicit RuleWork(const Seat& seat) : seat_(seat) {}

  bool is_pending() const { return !pending_.empty(); }
  // Throws a Refusal.
  wire::Task<> run(ExecutionPointer execution);
  // Once the transaction has ended.
  wire::Task<> close();

 private:
  struct Pending {
    audit::Order order;
    std::shared_ptr<audit::Fate> fate;
  };

  const Seat& seat_;
  std::vector<Pending> pending_;
};

}  // namespace trias::proxy
