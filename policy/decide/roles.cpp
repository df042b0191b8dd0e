#include "policy/decide/roles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "policy/decide/decide.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

using Kind = RoleStatement::Kind;

std::string name_list(const std::vector<std::string>& names) {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), quote_name);
  return fmt::format("{}", fmt::join(quoted, ", "));
}

Refusal too_powerful(std::string_view what) {
  return denied(fmt::format("no account may have {}, which would put it outside the policy", what),
                "Grant the privileges that it needs on tables and schemas.");
}

class Reader {
 public:
  Reader(const Tokens& tokens, std::string_view account) : tokens_(tokens), account_(account) {}

  RoleStatement read(Node node) {
    if (node.is("CreateRoleStmt")) create(node);
    if (node.is("AlterRoleStmt")) alter(node);
    if (node.is("AlterRoleSetStmt")) set(node);
    if (node.is("GrantRoleStmt")) grant(node);
    if (node.is("DropRoleStmt")) {
      start(Kind::drop, "DROP ROLE", names(node["roles"]));
      read_.sql = fmt::format("DROP ROLE {}{}", node["missing_ok"].flag() ? "IF EXISTS " : "",
                              name_list(read_.roles));
    }
    if (node.is("RenameStmt")) {
      start(Kind::rename, "ALTER ROLE", {std::string(node["subname"].text())});
      read_.new_name = node["newname"].text();
      read_.sql += " RENAME TO " + quote_name(read_.new_name);
    }
    return std::move(read_);
  }

 private:
  void start(Kind kind, std::string tag, std::vector<std::string> roles) {
    read_.kind = kind;
    read_.sql = fmt::format("{} {}", tag, name_list(roles));
    read_.tag = std::move(tag);
    read_.roles = std::move(roles);
  }

  std::string name(Node role) const {
    if (role["roletype"].text() == "ROLESPEC_PUBLIC")
      throw Refusal("42704", "role \"public\" does not exist");
    return std::string(role["rolename"]    ? role["rolename"].text()
                       : role["priv_name"] ? role["priv_name"].text()
                                           : account_);
  }

  std::vector<std::string> names(Node list) const {
    std::vector<std::string> all;
    for (const Node& role : list.items()) all.push_back(name(role));
    return all;
  }

  // From the text, since libpg_query's JSON loses negative numbers.
  std::string number_at(std::size_t token) const {
    const bool has_sign = is_one_of(tokens_, token, {"-", "+"});
    const std::size_t digits = has_sign ? token + 1 : token;
    if (!tokens_.has_kind(digits, TokenKind::number))
      throw unsupported("Trias can't read this value", "Write a string or a number.");
    return fmt::format("{}{}", has_sign ? tokens_.source(token) : "", tokens_.source(digits));
  }

  void create(Node node) {
    start(Kind::create, "CREATE ROLE", {std::string(node["role"].text())});
    if (node["stmt_type"].text() == "ROLESTMT_USER") read_.sql.replace(0, read_.tag.size(), "CREATE USER");
    for (const Node& item : node["options"].items()) option(item);
    if (!read_.members.empty()) read_.granted.push_back(read_.roles[0]);
  }

  void alter(Node node) {
    start(Kind::alter, "ALTER ROLE", {name(node["role"])});
    const std::vector<Node> options = node["options"].items();
    if (options.size() == 1 && options[0]["defname"].text() == "rolemembers") {
      return membership(read_.roles, names(options[0]["arg"]), tokens_.is(3, "add"));
    }
    for (const Node& item : options) option(item);
    read_.only_password = read_.password && options.size() == 1;
  }

  void option(Node item) {
    const std::string_view option = item["defname"].text();
    const Node value = item["arg"];
    const bool on = value["boolval"].flag();
    if (option == "password") {
      if (read_.password) throw Refusal("42601", "conflicting or redundant options");
      read_.password = value.text();
      if (value && value.text().empty())
        throw Refusal("22023", "a password can't be empty", "Write PASSWORD NULL to remove it.");
    } else if (is_one_of(option, {"superuser", "createrole", "isreplication", "bypassrls"})) {
      if (on) throw too_powerful(tokens_.source(token_of(tokens_, item)));
    } else if (is_one_of(option, {"inherit", "createdb", "canlogin"})) {
      read_.sql += fmt::format(" {}{}", on ? "" : "NO", option == "canlogin" ? "login" : option);
      if (option == "canlogin") read_.sets_login = true;
    } else if (option == "connectionlimit") {
      read_.sql += " CONNECTION LIMIT " + number_at(token_of(tokens_, item) + 2);
    } else if (option == "validUntil") {
      read_.sql += " VALID UNTIL " + quote_literal(value.text());
    } else if (read_.kind == Kind::create && is_one_of(option, {"addroleto", "rolemembers"})) {
      std::vector<std::string>& list = option == "addroleto" ? read_.granted : read_.members;
      list = names(value);
      read_.sql += fmt::format(" {} {}", option == "addroleto" ? "IN ROLE" : "ROLE", name_list(list));
    } else if (option == "sysid") {
      read_.sql += " SYSID 0";  // ignored, with a notice
    } else {
      throw denied("only the data administrator changes a role's members", "Use GRANT, without ADMIN.");
    }
  }

  void grant(Node node) {
    if (node["admin_opt"].flag())
      throw denied("only the data administrator changes a role's members", "Leave out ADMIN OPTION.");
    membership(names(node["granted_roles"]), names(node["grantee_roles"]), node["is_grant"].flag());
    read_.tag = read_.grants ? "GRANT ROLE" : "REVOKE ROLE";
  }

  void membership(std::vector<std::string> granted, std::vector<std::string> members, bool grants) {
    read_.kind = Kind::membership;
    read_.roles.clear();
    read_.sql = fmt::format("{} {} {} {}", grants ? "GRANT" : "REVOKE", name_list(granted),
                            grants ? "TO" : "FROM", name_list(members));
    read_.granted = std::move(granted);
    read_.members = std::move(members);
    read_.grants = grants;
  }

  void set(Node node) {
    if (!node["role"])
      throw denied("ALTER ROLE ALL would reach the administrators too",
                   "Name each account, or the database.");
    start(Kind::setting, "ALTER ROLE", {name(node["role"])});
    if (node["database"]) read_.sql += " IN DATABASE " + quote_name(node["database"].text());
    const Node change = node["setstmt"];
    const std::string_view kind = change["kind"].text();
    if (!is_one_of(kind, {"VAR_SET_VALUE", "VAR_SET_DEFAULT", "VAR_RESET"})) {
      throw unsupported("an account's settings are changed one at a time, each to a given value",
                        "Use SET name = value, or RESET name.");
    }
    read_.setting = change["name"].text();
    std::ranges::transform(read_.setting, read_.setting.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    std::vector<std::string> values;
    for (const Node& value : change["args"].items()) {
      values.push_back(value["sval"] ? quote_literal(value["sval"]["sval"].text())
                                     : number_at(token_of(tokens_, value)));
    }
    read_.sql += values.empty()
                     ? " RESET " + quote_name(read_.setting)
                     : fmt::format(" SET {} = {}", quote_name(read_.setting), fmt::join(values, ", "));
  }

  const Tokens& tokens_;
  std::string_view account_;
  RoleStatement read_;
};

bool is_own(const RoleStatement& statement, const Subject& subject) {
  return statement.roles.size() == 1 && statement.roles[0] == subject.account();
}

}  // namespace

bool is_role_statement(Node statement) {
  return is_one_of(statement.type(), {"CreateRoleStmt", "AlterRoleStmt", "AlterRoleSetStmt", "DropRoleStmt",
                                      "GrantRoleStmt"}) ||
         statement["renameType"].text() == "OBJECT_ROLE";
}

RoleStatement read_role_statement(Node statement, const Tokens& tokens, std::string_view account) {
  return Reader(tokens, account).read(statement);
}

std::string role_concern(const RoleStatement& statement, const Context& context) {
  const Subject& subject = context.subject;
  const bool own = is_own(statement, subject);
  if (subject.role() != AdminRole::data &&
      !(own && (statement.only_password || statement.kind == Kind::setting))) {
    throw denied("only the data administrator manages accounts and roles",
                 "An account may change its own password.");
  }
  if (statement.kind != Kind::setting) return {};
  if (!context.builtins.user_settings.contains(statement.setting)) {
    throw denied(
        fmt::format("{} is not a setting that an account may be given", display_name(statement.setting)),
        "Those that pg_settings lists with the context 'user' are.");
  }
  // Until an account is claimed, the data administrator can log in as it.
  const bool by_holder = own && (subject.claimed() || subject.role() != AdminRole::none);
  if (statement.setting != "search_path" || by_holder || context.protected_databases.empty()) return {};
  return "sets an account's search_path, which could divert its writes";
}

void check_administrators(const RoleStatement& statement, const Subject& subject,
                          const std::function<AdminRole(const std::string&)>& role_of) {
  const auto check = [&](const std::vector<std::string>& names, bool data_administrators_too) {
    for (const std::string& name : names) {
      const AdminRole role = role_of(name);
      if (role == AdminRole::none || (role == AdminRole::data && data_administrators_too)) continue;
      throw denied(fmt::format("{} is one of the {} administrators, who can't be changed this way",
                               display_name(name), role_name(role)),
                   "Only a role's own members change it, with `trias account`.");
    }
  };
  if (statement.only_password && is_own(statement, subject) && !statement.password->empty()) return;
  const bool resets = statement.only_password && !statement.password->empty();
  if (statement.kind != Kind::create) check(statement.roles, resets || statement.kind == Kind::setting);
  check(statement.granted, false);
  check(statement.members, true);
}

}  // namespace trias::policy
