// `trias audit search`, `tail`, `report` and `export`.
#include <fmt/format.h>
#include <unistd.h>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <climits>

#include "audit/search/json.hpp"
#include "proxy/cli/audit_commands.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;
using Columns = std::vector<std::string>;

Columns record_columns(Format format) {
  if (format == Format::table)
    return {"seq", "time", "user", "client", "action", "objects", "outcome", "statement"};
  return {"seq",        "time",     "user",    "end_user",  "client",          "application",
          "database",   "action",   "objects", "statement", "statement_bytes", "policy_version",
          "columns",    "masked",   "hidden",  "decrypted", "policy_rules",    "values",
          "outcome",    "sqlstate", "reason",  "rows",      "duration_us",     "audit_rules",
          "transaction"};
}

// The shell has taken the quotes off action="create table", so they are put back. Only for the fields whose
// values often have spaces: elsewhere a second word is more likely a slip, and is reported.
std::string requoted(const std::string& argument) {
  const std::size_t start = argument.find_first_not_of("!=~", argument.find_first_of("!=~"));
  const std::string field = argument.substr(0, argument.find_first_of("!=~"));
  if (start == std::string::npos ||
      (field != "action" && field != "statement" && field != "application" && field != "reason"))
    return argument;
  const std::string value = argument.substr(start);
  if (!value.contains(' ') || value.find_first_of("=~<>\"',|") != std::string::npos) return argument;
  return fmt::format("{}\"{}\"", argument.substr(0, start), value);
}

json::object body_of(const ReviewOptions& options) {
  std::string query;
  for (const std::string& argument : options.query) query += (query.empty() ? "" : " ") + requoted(argument);
  json::object body{{"query", query}};
  if (options.limit) body["limit"] = *options.limit;
  if (options.follow) body["follow"] = true;
  return body;
}

std::string_view take_line(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(line.size() + 1);
  return line;
}

void warn(const json::object& answer) {
  for (const json::value& warning : answer.at("warnings").as_array()) {
    fmt::print(stderr, "trias: warning: {}\n", visible(warning.as_string()));
  }
}

void list_records(const LoginOptions& login, const std::string& path, const json::object& body,
                  Format format) {
  Listing listing(record_columns(format), format);
  const json::object answer = log_in(login).post(path, body, [&](std::string_view lines) {
    if (format == Format::json) return print(lines);
    json::monotonic_resource memory;
    json::array rows(&memory);
    while (!lines.empty()) rows.push_back(json::parse(take_line(lines), &memory));
    print(listing.add(rows));
  });
  print(listing.add({}));
  warn(answer);
}

// RFC 5424. The message is the record's JSON, which has no line break or control character.
std::string syslog_line(std::string_view record, std::string_view host) {
  constexpr int log_audit = 13;
  constexpr int warning = 4;
  constexpr int notice = 5;
  constexpr int informational = 6;
  const json::value members = json::parse(record);
  const std::string_view outcome = members.at("outcome").as_string();
  const int severity = outcome == "ok" ? informational : outcome == "denied" ? warning : notice;
  return fmt::format("<{}>1 {} {} trias - {} - {}\n", log_audit * 8 + severity,
                     members.at("time").as_string().c_str(), host, outcome, record);
}

std::string host_of(const LoginOptions& login) {
  if (login.folder.empty()) return HttpEndpoint::from_url(login.url).host;
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 && name[0] != '\0' ? name.data() : "-";
}

// Escaped as the records are, since it holds the same people's text.
std::string json_line(const json::object& row) {
  std::string line;
  for (const auto& member : row) {
    line += fmt::format("{}\"{}\":", line.empty() ? '{' : ',', member.key_c_str());
    if (member.value().is_string()) {
      audit::append_json_text(line, member.value().get_string());
    } else {
      line += json::serialize(member.value());
    }
  }
  return line + "}\n";
}

void print_sections(const json::array& rows) {
  struct Section {
    std::string_view name;
    std::string_view title;
    Columns columns;
  };
  const Columns access{"user",    "end_user", "database", "object", "action",
                       "outcome", "count",    "rows",     "last"};
  for (const Section& section :
       {Section{"read", "Who read what", access},
        {"write", "\nWho wrote what", access},
        {"refusal", "\nRefusals", {"user", "database", "object", "action", "count", "last", "reason"}},
        {"administration",
         "\nAdministration",
         {"user", "database", "object", "action", "outcome", "count", "last"}}}) {
    json::array own;
    for (const json::value& row : rows) {
      if (row.at("section").as_string() == section.name) own.push_back(row);
    }
    print(fmt::format("{}\n{}", section.title,
                      own.empty() ? "None.\n" : listing(own, section.columns, Format::table)));
  }
}

}  // namespace

void audit_search(const LoginOptions& login, const ReviewOptions& options, Format format) {
  list_records(login, "/v1/audit/search", body_of(options), format);
}

void audit_tail(const LoginOptions& login, const ReviewOptions& options, Format format) {
  list_records(login, "/v1/audit/tail", body_of(options), format);
}

void audit_report(const LoginOptions& login, const ReviewOptions& options, Format format) {
  const json::object answer = log_in(login).post("/v1/audit/report", body_of(options));
  const json::array& rows = answer.at("rows").as_array();
  if (format == Format::table) {
    print_sections(rows);
  } else if (format == Format::csv) {
    print(listing(rows,
                  {"section", "user", "end_user", "database", "object", "action", "outcome", "reason",
                   "count", "rows", "first", "last"},
                  format));
  } else {
    for (const json::value& row : rows) print(json_line(row.as_object()));
  }
  warn(answer);
}

void audit_export(const LoginOptions& login, const ReviewOptions& options) {
  const std::string path = "/v1/audit/export";
  json::object body = body_of(options);
  const bool is_signed = options.export_format.starts_with("json");
  body["signed"] = is_signed;
  if (options.export_format != "syslog")
    return list_records(login, path, body, is_signed ? Format::json : Format::csv);
  const AdminClient client = log_in(login);
  const std::string host = host_of(login);
  warn(client.post(path, body, [&](std::string_view lines) {
    std::string text;
    while (!lines.empty()) text += syslog_line(take_line(lines), host);
    print(text);
  }));
}

}  // namespace trias::proxy
