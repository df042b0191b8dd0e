// Takes Trias out of one database, or out of a whole upstream. Calls block. Each step finds what is left to
// do, so after an interruption the release is simply run again.
#pragma once

#include "proxy/adopt/ledger.hpp"
#include "proxy/adopt/outline.hpp"
#include "proxy/control/governor.hpp"

namespace trias::proxy {

class Release {
 public:
  // With no database it is for all of them, and for the roles too. Changes nothing.
  Release(Governor& governor, std::string database);

  std::string subject() const { return "release " + database_; }
  Outline outline();

  bool has_rules_to_lift() const;
  // The part of the outline that lift_policy() sets off.
  Outline lifting();
  // Takes the databases out of the policy. Their columns are then decrypted in the background.
  void lift_policy(const std::string& author);
  // Waits for up to a second. Throws a policy::Refusal if the columns can't be decrypted.
  ConversionStatus await_decryption();
  // Once that is no longer running.
  void finish(const std::string& author);

 private:
  bool is_whole() const { return database_.empty(); }
  bool is_protected() const;
  void find_databases();
  void outline_policy(const std::string& database, Outline& outline);
  void outline_others(Outline& outline);
  void lift_audit_rules(const std::string& author);
  // The moves that give away what data_admin owns, or nothing if it must keep all.
  std::optional<boost::json::array> returns(ControlConnection& connection, const std::string& database,
                                            Outline& outline);
  void clear(const std::string& database);

  Governor& governor_;
  Jurisdiction& jurisdiction_;
  const std::string database_;
  Ledger ledger_;
  policy::NameSet databases_;
  std::vector<std::string> unreachable_;
};

}  // namespace trias::proxy
