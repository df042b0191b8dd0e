// Posts records to webhooks, in the background: a slow receiver delays nothing but its own alerts.
#pragma once

#include <map>
#include <mutex>

#include "audit/log.hpp"
#include "audit/rules/rule.hpp"

namespace trias::proxy {

bool is_webhook(const std::string& url);

// Safe to use from any thread. An alert that can't be delivered leaves a record of its own.
class Alerts {
 public:
  explicit Alerts(audit::Log& log);
  ~Alerts();

  // For a record that is finished.
  void raise(const audit::Rule& rule, std::uint64_t sequence);

 private:
  class Line;

  audit::Log& log_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Line>> lines_;  // by URL
};

}  // namespace trias::proxy
