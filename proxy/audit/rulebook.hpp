// One version of the audit rules, and their file.
#pragma once

#include <map>

#include "audit/rules/rule.hpp"
#include "policy/watch/watchlist.hpp"

namespace trias::proxy {

inline constexpr std::size_t max_audit_rules = 10'000;

// Never changed once made. A rule's number is its place in `rules`.
class Rulebook {
 public:
  // Throws a Refusal if there are too many.
  explicit Rulebook(std::vector<audit::Rule> all);

  // Those that name a table of the database.
  const std::vector<policy::WatchRule>& watching(const std::string& database) const;
  policy::NameSet databases() const;
  // Those that name no table.
  std::vector<std::size_t> general(std::string_view user, const policy::NameSet& actions) const;
  bool has_general(std::string_view user) const;
  std::optional<std::size_t> number_of(std::string_view token) const;

  const std::vector<audit::Rule> rules;

 private:
  std::map<std::string, std::vector<policy::WatchRule>> watching_;
  std::map<std::string, std::size_t, std::less<>> tokens_;
};

struct RuleFile {
  std::vector<audit::Rule> rules;
  std::vector<policy::Place> places;  // one for each
};

// Throws policy::PolicyError with every fault. `file` is only for messages.
RuleFile read_rules(std::string_view text, std::string_view file, const std::string& default_database);
std::string write_rules(const std::vector<audit::Rule>& rules, const std::string& default_database);

}  // namespace trias::proxy
