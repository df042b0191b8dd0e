// Carries rows from one table to its shadow. Call it in a transaction that sees one state of the table.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proxy/convert/conversion.hpp"

namespace trias::proxy::convert {

struct Passage {
  std::uint32_t type;          // as it is stored
  const ColumnChange* change;  // none if it stays as it is
};
// Reads a query in batches, and runs `store` on each, with an array parameter for each column.
void pass_through_proxy(ControlConnection& connection, const std::string& query,
                        const std::vector<Passage>& columns, const std::string& store);

// Page numbers, without the last.
struct Pages {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

class Transfer {
 public:
  Transfer(ControlConnection& connection, const std::vector<ColumnChange>& changes, const std::string& leaf);

  void copy(Pages pages);
  // Brings the logged places up to date, but for those that are still to be copied, and empties the log.
  // Returns how many entries it had.
  std::uint64_t replay(Pages uncopied);

 private:
  // A column whose values pass through the proxy.
  struct Passing {
    const ColumnChange* change;
    std::string name;  // as SQL
    std::string type;  // the new one, as SQL
    std::uint32_t type_oid;
  };

  void carry(const std::string& condition);
  void carry_through_proxy(const std::string& condition);
  std::string store_statement(const std::string& source) const;

  ControlConnection& connection_;
  std::string leaf_;   // its OID
  std::string table_;  // as SQL, like the next two
  std::string shadow_;
  std::string log_;
  bool has_owners_code_ = false;
  std::vector<std::string> values_;  // for each column of the shadow
  std::vector<Passing> passing_;
};

}  // namespace trias::proxy::convert
