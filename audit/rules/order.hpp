// AUDIT and NOAUDIT:  AUDIT kind [, ...] [ON table] [BY user [, ...]] [WHENEVER [NOT] SUCCESSFUL]
#pragma once

#include <stdexcept>

#include "audit/rules/rule.hpp"

namespace trias::audit {

struct Order {
  bool adds = true;
  Names kinds;
  std::optional<TableName> table;  // the parts that weren't written are empty
  Names users;
  Whenever whenever = Whenever::always;
};

struct OrderError : std::runtime_error {
  OrderError(const std::string& message, std::size_t at, std::string kind = {})
      : std::runtime_error(message), offset(at), unknown_kind(std::move(kind)) {}
  std::size_t offset;  // in bytes
  std::string unknown_kind;
};

// The text has no comments.
Order parse_order(std::string_view text);

// The order's table is named in full. Returns whether the rules changed. NOAUDIT leaves alone a rule that
// says more than AUDIT can, and one that also covers other users.
bool carry_out(const Order& order, std::vector<Rule>& rules);

}  // namespace trias::audit
