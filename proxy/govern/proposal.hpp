// A policy that is tried against the databases, and may then be put in force.
#pragma once

#include <list>

#include "proxy/control/governor.hpp"
#include "proxy/govern/enforcement.hpp"
#include "proxy/govern/jurisdiction.hpp"

namespace trias::proxy {

class Proposal {
 public:
  // Throws policy::PolicyError for what the file or the databases rule out. With `locks`, the schemas stay as
  // they were found for as long as the proposal lives.
  Proposal(Jurisdiction& jurisdiction, const PolicyFile& file, bool locks);

  PolicyPlan plan(const std::string& script) const;
  // Returns the version. Throws, having changed nothing, while stored code is unapproved.
  std::int64_t apply(const std::string& author);

 private:
  struct Part {
    Part(Jurisdiction& jurisdiction, const std::string& name);
    std::shared_ptr<Database> database;
    ControlConnection connection;
    Enforcement enforcement;
    std::vector<std::string> lingering;  // notes on statistics that couldn't be removed
    std::shared_ptr<const policy::Catalog> catalog;
  };

  void check_names(std::vector<policy::Problem>& problems) const;
  void review(const std::string& database, bool locks, std::vector<policy::Problem>& problems);
  void approve_decryptions(Part& part);
  void check_conversion(Part& part, std::vector<policy::Problem>& problems) const;
  std::vector<NeededApproval> stored_code() const;
  void end_stragglers(Part& part, const Regime& before);

  Jurisdiction& jurisdiction_;
  const PolicyFile& file_;
  std::shared_ptr<const Law> current_;
  std::shared_ptr<Law> law_;
  std::list<Part> parts_;
};

}  // namespace trias::proxy
