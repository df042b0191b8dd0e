// Brings one database's columns into the slots that the policy asks for. Calls block.
#pragma once

#include "proxy/govern/converter.hpp"
#include "proxy/govern/jurisdiction.hpp"
#include "proxy/govern/slots.hpp"

namespace trias::proxy {

class ConversionJob {
 public:
  // What it throws ends the job.
  using Report = std::function<void(const ConversionStatus&)>;

  ConversionJob(Jurisdiction& jurisdiction, const std::string& database, Report report);

  std::int32_t process();
  void run();

 private:
  enum class Outcome : std::uint8_t { done, again, outdated };

  void convert(const Regime& regime, const std::vector<Misfit>& misfits);
  Outcome try_cut_over(Conversion& conversion, const Regime& regime, const std::vector<Misfit>& misfits);
  Outcome cut_over(Conversion& conversion, const Regime& regime, const std::vector<Misfit>& misfits);
  bool await_quiet(const policy::NameSet& names) const;
  void keep_approvals(const policy::Catalog& before, const policy::Catalog& after) const;

  Jurisdiction& jurisdiction_;
  std::shared_ptr<Database> database_;
  ControlConnection connection_;
  Report report_;
  ConversionStatus status_{.is_running = true};
};

}  // namespace trias::proxy
