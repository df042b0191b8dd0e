// The slots of one database, and the columns that belong in another. Calls with a connection block.
#pragma once

#include "policy/catalog/catalog.hpp"
#include "proxy/convert/conversion.hpp"
#include "proxy/keys/key_store.hpp"

namespace trias::policy {
struct NewType;
}

namespace trias::proxy {

// A column that isn't stored as its rule says, under the newest version of its key.
struct Misfit {
  const policy::Relation* table;
  const policy::Column* column;

  const policy::Encryption* encryption() const { return column->encryption(); }
  bool operator==(const Misfit& other) const {
    return table->oid == other.table->oid && column->number == other.column->number;
  }
};
std::vector<Misfit> find_misfits(const policy::Catalog& catalog, const KeyStore& keys,
                                 bool with_strays = false);

bool encrypts(const std::vector<const policy::TableRule*>& rules);

// Without its type or its conversion: enough for find_obstacles.
ColumnChange outline_change(const policy::Catalog& catalog, const Misfit& misfit);

// For a trusted engine, in a transaction: see rehearse(). It makes no key, and undoes the slots that it
// needs.
void rehearse_misfits(ControlConnection& connection, const std::vector<Misfit>& misfits,
                      std::vector<ColumnChange> outlines);

class Slots {
 public:
  // The connection must be outside a transaction.
  Slots(ControlConnection& connection, KeyStore& keys) : connection_(connection), keys_(keys) {}

  // Throws EngineError if a column is sealed under a key that the store lacks.
  void check_keys();
  // Gives a trusted engine the keys of every trusted slot, as it needs after each start.
  void deliver_keys();

  // These add the slot, and the key, if there is none.
  int find(policy::ValueType type, const std::string& collation, const crypto::ColumnKey& key, bool trusted);
  int find(const policy::NewType& wanted, std::uint32_t key);
  ColumnChange change_for(const policy::Catalog& catalog, const Misfit& misfit, int* slot = nullptr);

 private:
  ControlConnection& connection_;
  KeyStore& keys_;
};

}  // namespace trias::proxy
