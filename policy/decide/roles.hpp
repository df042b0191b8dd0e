// Statements on accounts and roles. No client holds CREATEROLE, so Trias checks each, writes it afresh from
// its parse tree, and runs it as the control role.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/model/subject.hpp"
#include "policy/sql/lexer.hpp"
#include "policy/sql/node.hpp"

namespace trias::policy {

struct Context;

struct RoleStatement {
  enum class Kind : std::uint8_t { create, alter, rename, drop, membership, setting };
  Kind kind = Kind::alter;
  std::string sql;  // holds no password
  std::string tag;  // of its CommandComplete

  std::vector<std::string> roles;    // that it creates or changes
  std::vector<std::string> granted;  // that gain or lose members
  std::vector<std::string> members;
  bool grants = true;
  bool sets_login = false;
  std::string new_name;
  std::string setting;
  std::optional<std::string> password;  // empty for NULL
  bool only_password = false;
};

bool is_role_statement(Node statement);
// Throws a Refusal for what nobody may do. `account` is what CURRENT_USER means.
RoleStatement read_role_statement(Node statement, const Tokens& tokens, std::string_view account);

// Throws a Refusal if the subject may not send it at all. Returns why it needs approval, if it does.
std::string role_concern(const RoleStatement& statement, const Context& context);

// Throws a Refusal if it would change an administrator in a way that the subject may not.
void check_administrators(const RoleStatement& statement, const Subject& subject,
                          const std::function<AdminRole(const std::string&)>& role_of);

}  // namespace trias::policy
