// How one session logs in to the engine, as its own role.
#pragma once

#include "proxy/govern/jurisdiction.hpp"
#include "proxy/pool/pool.hpp"
#include "proxy/session/front_door.hpp"

namespace trias::proxy {

class EngineAccess {
 public:
  EngineAccess(Jurisdiction& jurisdiction, Pool& pool, const Visitor& visitor);

  // Null until the session has one.
  const std::shared_ptr<Lineage>& lineage() const { return lineage_; }
  // Joins a lineage without a connection, if the engine is sure to treat this login as it did theirs.
  wire::Task<bool> join_lineage();
  // Throws LoginRefused.
  wire::Task<Link> connect();

 private:
  std::map<std::string, std::string> startup() const;
  std::string startup_key() const;
  wire::Task<Terms> read_terms();
  wire::Task<EngineLogin> log_in();
  void restore_password();
  bool find_primary(Turn since);

  Jurisdiction& jurisdiction_;
  Pool& pool_;
  const Visitor& visitor_;
  std::shared_ptr<Lineage> lineage_;
};

}  // namespace trias::proxy
