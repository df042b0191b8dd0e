// The audit administrator's rules. They add to what is always recorded, and can take nothing from it.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace trias::audit {

using Names = std::set<std::string, std::less<>>;

enum class Whenever : std::uint8_t { always, successful, unsuccessful };

// As the catalog holds them.
struct TableName {
  std::string database;
  std::string schema;
  std::string name;
  bool operator==(const TableName&) const = default;
};

struct Rule {
  std::string name;
  Names statements{"all"};  // kinds
  Names except;
  std::optional<TableName> table;
  Names users;  // empty for everyone
  Whenever whenever = Whenever::always;

  // Either makes it fine-grained.
  Names columns;
  std::string condition;

  bool keeps_values = false;
  std::string alert;  // a webhook's URL

  bool operator==(const Rule&) const = default;
  bool is_fine_grained() const { return !columns.empty() || !condition.empty(); }
  bool covers_user(std::string_view user) const { return users.empty() || users.contains(user); }
  bool covers_outcome(bool succeeded) const {
    return whenever == Whenever::always || succeeded == (whenever == Whenever::successful);
  }
  // `action` is a record's, such as "select" or "create table".
  bool covers_action(std::string_view action) const;
};

// A kind is an action, the first word of several ("create"), or a group ("all", "ddl", "write").
const std::vector<std::string>& known_kinds();
// Its usual spelling, from any letter case and spacing; nothing if it is no kind.
std::optional<std::string> kind_named(std::string_view written);
bool kind_includes(std::string_view kind, std::string_view narrower);
// Whether a statement of this kind can be about a table.
bool can_touch_table(std::string_view kind);

}  // namespace trias::audit
