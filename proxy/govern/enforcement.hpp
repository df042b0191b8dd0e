// One transaction that brings a database into line with a law. Calls block, and throw EngineError.
#pragma once

#include <memory>
#include <vector>

#include "policy/install/install.hpp"
#include "proxy/control/secrets.hpp"
#include "proxy/engine/control_connection.hpp"
#include "proxy/govern/regime.hpp"

namespace trias::proxy {

class Enforcement {
 public:
  // Adds Trias's schemas if they are missing. Nothing lasts unless commit() is called; if it isn't, the
  // connection must be closed.
  Enforcement(ControlConnection& connection, const Secrets& secrets);

  void lock_schema();
  std::int64_t installed_version();
  std::shared_ptr<const policy::Catalog> describe(const policy::Binding& binding);

  // What only the engine can tell: whether the masks' values and the rows' labels are sound.
  std::vector<policy::Problem> check_data(const policy::Catalog& catalog);
  // `relabels`: gives rows the policy's `unlabelled`, as check_data found that they need.
  void install(const policy::Catalog& catalog, std::int64_t version, policy::Install scope, bool relabels);
  void set_claims(const Store& store, const policy::Policy& in_force);
  void commit();

 private:
  void check_labels(const policy::Relation& table, const policy::LabelScheme& scheme);

  ControlConnection& connection_;
  const Secrets& secrets_;
  std::string relabel_;
  std::string enrol_;
};

}  // namespace trias::proxy
