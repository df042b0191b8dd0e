#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "policy/model/policy.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/cli/key_commands.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

// Like psql, which doesn't send a byte order mark.
std::string read_script(const fs::path& file) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  const std::string text = read_text(file);
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

json::object policy_body(const fs::path& file) {
  return {{"policy", read_text(file)}, {"file", visible(file.string())}};
}

std::string describe_changes_and_notes(const json::object& plan) {
  const std::string changes = describe_sentences("Changes", plan.at("changes"));
  return (changes.empty() ? "No changes.\n" : changes) + describe_sentences("Notes", plan.at("notes"));
}

// Someone else wrote this SQL, so each of its lines is marked: none can pass for a line of ours.
std::string describe_approvals(std::string_view title, const json::value& approvals) {
  std::string text;
  for (const json::value& approval : approvals.as_array()) {
    text +=
        fmt::format("\n  {} ({})\n    {}\n    {}\n    | {}\n", visible(approval.at("object").as_string()),
                    approval.at("approved").as_bool() ? "approved" : "needs approval",
                    visible(approval.at("reason").as_string()), visible(approval.at("digest").as_string()),
                    visible_lines(approval.at("sql").as_string(), "    | "));
  }
  return text.empty() ? text : fmt::format("\n{}:\n{}", title, text);
}

std::string digests_to_paste(const json::object& plan) {
  std::string text;
  std::set<std::string> listed;
  for (const char* kind : {"stored_code", "statements"}) {
    for (const json::value& approval : plan.at(kind).as_array()) {
      const std::string digest = visible(approval.at("digest").as_string());
      if (approval.at("approved").as_bool() || !listed.insert(digest).second) continue;
      text += fmt::format("  - \"{}\"  # {}\n", digest, visible(approval.at("object").as_string()));
    }
  }
  return text.empty() ? text : "\nTo approve these, add to the policy:\n\napproved:\n" + text;
}

std::string describe_plan(const json::object& plan, bool has_script) {
  const bool script_is_clear = has_script && plan.at("statements").as_array().empty();
  return describe_changes_and_notes(plan) +
         describe_approvals("Stored code, which must be approved or dropped before apply",
                            plan.at("stored_code")) +
         describe_approvals("Statements of the script that take an approval", plan.at("statements")) +
         (script_is_clear ? "The script needs no approval.\n" : "") + digests_to_paste(plan);
}

json::array rows_of(const json::object& plan) {
  json::array rows;
  for (const auto& [kind, member] : {std::pair{"change", "changes"}, {"note", "notes"}}) {
    for (const json::value& text : plan.at(member).as_array()) {
      rows.push_back(json::object{{"kind", kind}, {"text", text}});
    }
  }
  for (const auto& [kind, member] : {std::pair{"stored_code", "stored_code"}, {"statement", "statements"}}) {
    for (const json::value& approval : plan.at(member).as_array()) {
      json::object row{{"kind", kind}, {"text", approval.at("reason")}};
      for (const char* key : {"object", "digest", "approved", "sql"}) row[key] = approval.at(key);
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

}  // namespace

void policy_check(const fs::path& file) {
  policy::load_policy(read_text(file), file.string());
  print(visible(file.string()) +
        " is well formed. `trias policy plan` checks it against a server's tables.\n");
}

void policy_plan(const LoginOptions& login, const fs::path& file, const fs::path& script, Format format) {
  if (file.empty() && script.empty()) {
    throw std::runtime_error("name a policy FILE, a script with --sql, or both");
  }
  json::object body = file.empty() ? json::object{} : policy_body(file);
  if (!script.empty()) body["script"] = read_script(script);
  const json::object plan = log_in(login).post("/v1/policy/plan", body);
  print(format == Format::table
            ? describe_plan(plan, !script.empty())
            : listing(rows_of(plan), {"kind", "text", "object", "digest", "approved", "sql"}, format));
}

void policy_apply(const LoginOptions& login, const fs::path& file) {
  const json::object body = policy_body(file);
  const AdminClient client = log_in(login);
  const json::object plan = client.post("/v1/policy/apply", body);
  print(fmt::format("{}Policy version {} is in force.\n", describe_changes_and_notes(plan),
                    plan.at("version").as_int64()));
  if (plan.at("converting").as_bool()) await_conversion(client);
}

// A file or a pipe gets the exact text, so that it can be edited and applied.
void policy_show(const LoginOptions& login) {
  const std::string text(log_in(login).get("/v1/policy").at("policy").as_string());
  print(isatty(STDOUT_FILENO) != 0 ? visible_lines(text, "") : text);
}

}  // namespace trias::proxy
