// DDL in a protected database. One transaction at a time holds the schema's lock; until it ends, its session
// has a catalog of its own, and others wait before they use a name whose meaning it has changed.
#pragma once

#include "proxy/session/seat.hpp"

namespace trias::proxy {

class SchemaWork {
 public:
  explicit SchemaWork(const Seat& seat) : seat_(seat) {}

  bool is_open() const { return is_open_; }
  // Null outside such a transaction, and after a statement that may have undone part of it.
  const std::shared_ptr<const policy::Catalog>& catalog() const { return catalog_; }
  void doubt() { catalog_ = nullptr; }

  // Takes the lock and learns the catalog, unless both are in hand.
  wire::Task<> open(ExecutionPointer on_behalf_of);
  // After the statement has run: judges it, and protects the tables that it made. Throws a Refusal.
  wire::Task<> check(const policy::Plan& plan, ExecutionPointer execution);
  wire::Task<int> find_slot(const policy::Retyping& retyping);
  // Once the transaction has ended.
  wire::Task<> close();

 private:
  using CatalogPointer = std::shared_ptr<const policy::Catalog>;

  wire::Task<CatalogPointer> describe(ExecutionPointer on_behalf_of);
  wire::Task<bool> protect_new_tables(const policy::Catalog& catalog, bool approved,
                                      ExecutionPointer execution);
  void hold_back_others(const policy::NameSet& tightened) const;

  const Seat& seat_;
  bool is_open_ = false;
  bool has_converted_ = false;
  std::shared_ptr<const Law> law_;
  CatalogPointer catalog_;
};

}  // namespace trias::proxy
