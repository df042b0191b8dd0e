// Administrators' agreements to an act that takes more than one role.
#pragma once

#include <vector>

#include "proxy/control/store.hpp"

namespace trias::proxy {

// An agreement lasts for a day, and for as long as whoever gave it holds the role.
class Agreements {
 public:
  // `subject` names the act exactly.
  Agreements(Store& store, std::string subject, std::vector<policy::AdminRole> needed)
      : store_(store), subject_(std::move(subject)), needed_(std::move(needed)) {}

  bool concerns(policy::AdminRole role) const;
  void give(const Account& administrator);
  std::vector<policy::AdminRole> awaited() const;
  // Once the act is done.
  void spend();

  // All that members of this role have given. Returns how many there were.
  static int withdraw(Store& store, policy::AdminRole role);

 private:
  Store& store_;
  std::string subject_;
  std::vector<policy::AdminRole> needed_;
};

}  // namespace trias::proxy
