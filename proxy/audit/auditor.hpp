// The audit log, with the rules in force and what they set off.
#pragma once

#include "proxy/audit/alerts.hpp"
#include "proxy/audit/kept_values.hpp"
#include "proxy/audit/rulebook.hpp"

namespace trias::proxy {

// The rules that fired on one event.
struct Fired {
  std::shared_ptr<const Rulebook> book;
  std::vector<std::size_t> numbers;

  std::string names() const;  // as a record's list
};

// Safe to use from any thread.
class Auditor {
 public:
  Auditor(audit::Log& audit_log, const Secrets& secrets, std::vector<audit::Rule> rules);

  std::shared_ptr<const Rulebook> rules() const;
  void adopt(std::shared_ptr<const Rulebook> rules);

  // As the log's own, but with the rules that name no table applied. For logins and the admin API.
  void record(const audit::Intent& intent, audit::Result result, audit::Room room = audit::Room::common);
  void finish(std::uint64_t sequence, const audit::Intent& intent, audit::Result result);

  // Once the record is finished.
  void raise_alerts(const Fired& fired, std::uint64_t sequence);

  audit::Log& log;
  const KeptValues values;

 private:
  Fired fire(const audit::Intent& intent, audit::Outcome outcome) const;

  mutable std::mutex mutex_;
  std::shared_ptr<const Rulebook> rules_;
  Alerts alerts_;
};

}  // namespace trias::proxy
