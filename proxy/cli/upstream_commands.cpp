#include "proxy/cli/upstream_commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "proxy/cli/key_commands.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

std::string describe_outline(const json::object& outline, Format format) {
  if (format == Format::table) {
    const std::string changes = describe_sentences("Changes", outline.at("changes"));
    return (changes.empty() ? "No changes.\n" : changes) + describe_sentences("Notes", outline.at("notes")) +
           describe_sentences("Obstacles", outline.at("obstacles")) +
           (changes.empty()
                ? ""
                : describe_sentences("Administrators who have yet to agree", outline.at("awaited")));
  }
  json::array rows;
  for (const auto& [kind, member] : {std::pair{"change", "changes"},
                                     {"note", "notes"},
                                     {"obstacle", "obstacles"},
                                     {"awaited", "awaited"}}) {
    for (const json::value& text : outline.at(member).as_array())
      rows.push_back(json::object{{"kind", kind}, {"text", text}});
  }
  return listing(rows, {"kind", "text"}, format);
}

// Whether the options asked for something short of the act itself, which is then done.
bool deliberate(const AdminClient& client, const std::string& path, const json::object& body,
                const UpstreamOptions& options, Format format) {
  if (options.withdraws) {
    const auto count = client.post("/v1/agreements/withdraw", {}).at("withdrawn").as_int64();
    print(fmt::format("Withdrew {} agreement{}.\n", count, count == 1 ? "" : "s"));
  } else if (options.plans || options.agrees) {
    const json::object outline = client.post(path + (options.plans ? "/plan" : "/agree"), body);
    print(describe_outline(outline, format));
    if (!outline.at("obstacles").as_array().empty()) throw std::runtime_error("the plan has obstacles");
    if (options.agrees && format == Format::table) print("You have agreed to this, for 24 hours.\n");
  }
  return options.withdraws || options.plans || options.agrees;
}

std::string describe_findings(const json::array& findings) {
  std::string text;
  for (const json::value& finding : findings) {
    const auto shown = [&](std::string_view key) { return visible(finding.at(key).as_string()); };
    text += fmt::format("{} ({}{}{}): {}\n  Fix: {}\n", shown("severity"), shown("check"),
                        shown("database").empty() ? "" : ", database ", shown("database"), shown("finding"),
                        shown("fix"));
  }
  return text;
}

}  // namespace

void adopt_command(const LoginOptions& login, const UpstreamOptions& options, Format format) {
  const auto list = [](const std::vector<std::string>& names) {
    return json::array(names.begin(), names.end());
  };
  const json::object body{{"name", options.database},
                          {"roles", list(options.roles)},
                          {"schemas", list(options.schemas)},
                          {"tables", list(options.tables)}};
  const AdminClient client = log_in(login);
  if (deliberate(client, "/v1/adopt", body, options, format)) return;
  const json::object outline = client.post("/v1/adopt", body);
  print(describe_outline(outline, format));
  if (format == Format::table && !outline.at("changes").as_array().empty()) print("Adopted.\n");
}

void release_command(const LoginOptions& login, const UpstreamOptions& options, Format format) {
  const json::object body{{"name", options.database}};
  const AdminClient client = log_in(login);
  if (deliberate(client, "/v1/release", body, options, format)) return;
  json::object status;
  for (std::string shown;;) {
    status = client.post("/v1/release", body);
    if (!status.at("running").as_bool()) break;
    show_conversion(status, shown);
  }
  print(describe_outline(status, format));
  if (format != Format::table) return;
  print(options.database.empty()
            ? "Released the engine. Clients now connect to it directly, and this server can be stopped.\n"
            : fmt::format("Released database {}.\n", visible(options.database)));
}

void doctor_command(const LoginOptions& login, const UpstreamOptions& options, Format format) {
  const AdminClient client = log_in(login);
  const json::object answer =
      options.repairs ? client.post("/v1/doctor/repair", {}) : client.get("/v1/doctor");
  const json::array& findings = answer.at("findings").as_array();
  print(format == Format::table
            ? describe_findings(findings)
            : listing(findings, {"severity", "check", "database", "object", "finding", "fix"}, format));
  const auto problems = std::ranges::count_if(
      findings, [](const json::value& each) { return each.at("severity") == "problem"; });
  if (problems > 0)
    throw std::runtime_error(fmt::format("found {} problem{}", problems, problems == 1 ? "" : "s"));
  if (format == Format::table) print("No problems found.\n");
}

}  // namespace trias::proxy
