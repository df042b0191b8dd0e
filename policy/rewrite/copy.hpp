// COPY to and from a protected table.
#pragma once

#include <optional>
#include <string>

#include "policy/rewrite/rewrite.hpp"

namespace trias::policy {

// The engine refuses COPY FROM under row security, so the rows go to a temporary table and are inserted from
// it. The control role creates and drops that table, since a client can't name a slot.
struct Staging {
  static constexpr std::string_view name = "trias staging";
  std::string table;  // the real one's name
  std::string create;
  std::string insert;
  std::string drop;
};

std::vector<const Column*> copied_columns(const Viewer& viewer, Node copy, const Relation& table);

std::optional<Staging> protect_copy(Rewrite& rewrite, Node copy, const Relation& table);

}  // namespace trias::policy
