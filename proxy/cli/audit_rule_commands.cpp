#include "proxy/cli/audit_rule_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <iostream>

#include "proxy/audit/rulebook.hpp"
#include "proxy/cli/output.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

void print_notes(const json::object& answer) {
  for (const json::value& note : answer.at("notes").as_array())
    std::cerr << "Note: " << visible(note.as_string()) << '\n';
}

}  // namespace

void audit_rules_check(const std::filesystem::path& file, const std::string& default_database) {
  const Rulebook book(read_rules(read_text(file), file.string(), default_database).rules);
  std::string text = visible(file.string()) + " is well formed.\n";
  for (const std::string& database : book.databases()) {
    for (const policy::WatchRule& rule : book.watching(database)) {
      if (rule.digest.empty()) continue;
      text += fmt::format("{}  {} WHERE {}\n", rule.digest, visible(rule.table.display()),
                          visible(book.rules[rule.number].condition));
    }
  }
  print(text);
}

void audit_rules_apply(const LoginOptions& login, const std::filesystem::path& file) {
  const json::object body{{"rules", read_text(file)}, {"file", visible(file.string())}};
  const json::object answer = log_in(login).post("/v1/audit/rules", body);
  const auto count = answer.at("count").to_number<std::size_t>();
  print(fmt::format("{} audit {} in force.\n", count, count == 1 ? "rule is" : "rules are"));
  print_notes(answer);
}

// A file or a pipe gets the exact text, so that it can be edited and applied.
void audit_rules_show(const LoginOptions& login) {
  const json::object answer = log_in(login).get("/v1/audit/rules");
  const std::string text(answer.at("rules").as_string());
  print(isatty(STDOUT_FILENO) != 0 ? visible_lines(text, "") : text);
  print_notes(answer);
}

void audit_open(const LoginOptions& login, const std::string& sequence) {
  const std::string line = json::serialize(log_in(login).post("/v1/audit/open", {{"name", sequence}}));
  print((isatty(STDOUT_FILENO) != 0 ? visible(line) : line) + "\n");
}

}  // namespace trias::proxy
