#include "proxy/control/settings.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>

#include "policy/model/reader.hpp"

namespace trias::proxy {
namespace {

using policy::Fields;
using policy::YamlNode;

constexpr std::string_view format_version = "1";  // covers the folder's layout too
constexpr int highest_port = 65'535;
constexpr std::uint64_t megabyte = 1 << 20;

bool is_ip_address(const std::string& text) {
  in6_addr bytes{};
  return inet_pton(AF_INET, text.c_str(), &bytes) == 1 || inet_pton(AF_INET6, text.c_str(), &bytes) == 1;
}

class SettingsReader {
 public:
  explicit SettingsReader(std::string_view file) : reader_(file) {}

  Settings read(const YamlNode& root) {
    const Fields fields =
        reader_.fields(root, "the settings",
                       {"version", "sql", "admin", "limits", "log", "audit", "master_key", "upstream"});
    const YamlNode* version = fields["version"];
    if (version == nullptr || version->text != format_version) {
      reader_.report((version != nullptr ? *version : root).place,
                     fmt::format("this Trias reads only settings with \"version: {}\"", format_version));
    }
    Settings settings;
    if (const YamlNode* node = fields["sql"]) read_listener(*node, "sql", settings.sql);
    if (const YamlNode* node = fields["admin"]) read_listener(*node, "admin", settings.admin);
    if (const YamlNode* node = fields["limits"]) read_limits(*node, settings.limits);
    if (const YamlNode* node = fields["log"]) read_log(*node, settings.log);
    if (const YamlNode* node = fields["audit"]) read_audit(*node, settings.audit);
    if (const YamlNode* node = fields["master_key"]) settings.master_key = read_master_key(*node);
    if (const YamlNode* node = fields["upstream"]) settings.upstream = read_upstream(*node);
    reader_.finish();
    return settings;
  }

 private:
  void read_number(const Fields& fields, std::string_view key, int highest, int& number) {
    const YamlNode* node = fields[key];
    if (node == nullptr) return;
    const char* end = node->text.data() + node->text.size();
    const auto parsed = std::from_chars(node->text.data(), end, number);
    if (parsed.ec != std::errc{} || parsed.ptr != end || number < 1 || number > highest) {
      reader_.report(node->place, fmt::format("{} must be a whole number from 1 to {}", key, highest));
    }
  }

  void read_text(const Fields& fields, std::string_view key, std::string& text) {
    const YamlNode* node = fields[key];
    if (node != nullptr && reader_.is_text(*node, key)) text = node->text;
  }

  void read_choice(const Fields& fields, std::string_view key, const std::vector<std::string>& choices,
                   std::string& chosen) {
    read_text(fields, key, chosen);
    if (std::ranges::find(choices, chosen) != choices.end()) return;
    reader_.report(fields[key]->place, fmt::format("{} must be one of {}", key, fmt::join(choices, ", ")));
  }

  void read_listener(const YamlNode& section, std::string_view name, Listener& listener) {
    const Fields fields = reader_.fields(section, name, {"listen", "port"});
    read_text(fields, "listen", listener.address);
    read_number(fields, "port", highest_port, listener.port);
    if (is_ip_address(listener.address)) return;
    reader_.report(fields["listen"]->place, "listen must be an IP address",
                   "write 127.0.0.1 for this host alone, or 0.0.0.0 for every interface");
  }

  void read_limits(const YamlNode& section, Limits& limits) {
    const Fields fields = reader_.fields(
        section, "limits",
        {"connections", "login_seconds", "drain_seconds", "engine_connections", "wait_seconds"});
    read_number(fields, "connections", 1'000'000, limits.connections);
    read_number(fields, "login_seconds", 3'600, limits.login_seconds);
    read_number(fields, "drain_seconds", 3'600, limits.drain_seconds);
    read_number(fields, "engine_connections", 100'000, limits.engine_connections);
    read_number(fields, "wait_seconds", 3'600, limits.wait_seconds);
  }

  void read_log(const YamlNode& section, Logging& log) {
    const Fields fields = reader_.fields(section, "log", {"format", "level"});
    read_choice(fields, "format", {"text", "json"}, log.format);
    read_choice(fields, "level", {"debug", "info", "warning", "error"}, log.level);
  }

  void read_audit(const YamlNode& section, audit::LogSettings& audit) {
    const Fields fields = reader_.fields(section, "audit", {"segment_mb", "keep_days", "keep_mb"});
    int segment = static_cast<int>(audit.segment_bytes / megabyte);
    int kept = 0;
    read_number(fields, "segment_mb", 1'024, segment);
    read_number(fields, "keep_days", 36'500, audit.keep_days);
    read_number(fields, "keep_mb", 1'000'000'000, kept);
    audit.segment_bytes = segment * megabyte;
    audit.keep_bytes = kept * megabyte;
    if (kept < 1 || kept >= 2LL * segment) return;
    reader_.report(fields["keep_mb"]->place,
                   fmt::format("keep_mb must be at least twice segment_mb, which is {}", segment),
                   "retention removes whole segments: raise keep_mb or lower segment_mb");
  }

  MasterSettings read_master_key(const YamlNode& section) {
    std::vector<std::string> keys{"provider"};
    for (const MasterProvider& provider : master_providers()) {
      for (const MasterOption& option : provider.options) keys.push_back(option.name);
    }
    const Fields fields = reader_.fields(section, "master_key", keys);
    MasterSettings::Options options{{"provider", "file"}};
    for (const std::string& key : keys) {
      if (fields[key] != nullptr) read_text(fields, key, options[key]);
    }
    try {
      const std::string provider = options.extract("provider").mapped();
      return MasterSettings::from(provider, options);
    } catch (const std::invalid_argument& error) {
      if (!fields.faulty) reader_.report(section.place, error.what());
      return {};
    }
  }

  EngineAddress read_upstream(const YamlNode& section) {
    const Fields fields =
        reader_.fields(section, "upstream", {"host", "port", "user", "database", "sslmode", "sslrootcert"});
    for (const char* key : {"host", "user", "database"}) {
      if (fields[key] != nullptr || fields.faulty) continue;
      reader_.report(section.place, fmt::format("upstream lacks the key \"{}\"", key));
    }
    EngineAddress upstream;
    std::string hosts;
    std::string ports;
    read_text(fields, "host", hosts);
    read_text(fields, "port", ports);
    try {
      upstream.set_hosts(hosts, ports);
    } catch (const std::invalid_argument& fault) {
      reader_.report(section.place, fmt::format("upstream {}", fault.what()));
    }
    read_text(fields, "user", upstream.user);
    read_text(fields, "database", upstream.database);
    read_text(fields, "sslmode", upstream.sslmode);
    read_text(fields, "sslrootcert", upstream.sslrootcert);
    return upstream;
  }

  policy::Reader reader_;
};

void write_listener(YAML::Node section, const Listener& listener) {
  section["listen"] = listener.address;
  section["port"] = listener.port;
}

void write_upstream(YAML::Node section, const EngineAddress& upstream) {
  section["host"] = upstream.host_list();
  section["port"] = upstream.port_list();
  section["user"] = upstream.user;
  section["database"] = upstream.database;
  section["sslmode"] = upstream.sslmode;
  if (!upstream.sslrootcert.empty()) section["sslrootcert"] = upstream.sslrootcert;
}

void write_master_key(YAML::Node section, const MasterSettings& master) {
  section["provider"] = master.provider;
  for (const auto& [name, value] : master.options) section[name] = value;
}

// Puts `section` where the block under `key` is, or else at the end.
std::string with_section(std::string text, const std::string& key, const std::string& section) {
  if (!text.ends_with('\n')) text += '\n';
  const std::size_t start = ("\n" + text).find("\n" + key + ":");
  if (start == std::string::npos) return text + section;
  std::size_t end = text.find('\n', start) + 1;
  // Blank lines and comments after the last indented line belong to what follows.
  for (std::size_t line = end; text.find_first_of(" #\r\n", line) == line;) {
    const std::size_t next = text.find('\n', line) + 1;
    if (text[line] == ' ') end = next;
    line = next;
  }
  return text.replace(start, end - start, section);
}

}  // namespace

std::string Listener::display() const {
  return !address.contains(':') ? fmt::format("{}:{}", address, port) : fmt::format("[{}]:{}", address, port);
}

Settings Settings::parse(const std::string& text, std::string_view file) {
  return SettingsReader(file).read(policy::YamlTree(text, file).root());
}

std::string Settings::text() const {
  YAML::Node root;
  root["version"] = std::string(format_version);
  write_listener(root["sql"], sql);
  write_listener(root["admin"], admin);
  root["limits"]["connections"] = limits.connections;
  root["limits"]["login_seconds"] = limits.login_seconds;
  root["limits"]["drain_seconds"] = limits.drain_seconds;
  root["limits"]["engine_connections"] = limits.engine_connections;
  root["limits"]["wait_seconds"] = limits.wait_seconds;
  root["log"]["format"] = log.format;
  root["log"]["level"] = log.level;
  root["audit"]["segment_mb"] = audit.segment_bytes / megabyte;
  if (audit.keep_days > 0) root["audit"]["keep_days"] = audit.keep_days;
  if (audit.keep_bytes > 0) root["audit"]["keep_mb"] = audit.keep_bytes / megabyte;
  write_master_key(root["master_key"], master_key);
  if (upstream) write_upstream(root["upstream"], *upstream);
  return "# Read when `trias serve` starts, and in part again at SIGHUP.\n" + YAML::Dump(root) + "\n";
}

std::string Settings::with_master_key(const std::string& text, const MasterSettings& master) {
  Settings wanted = parse(text, "trias.yaml");
  wanted.master_key = master;
  YAML::Node root;
  write_master_key(root["master_key"], master);
  std::string edited = with_section(text, "master_key", YAML::Dump(root) + "\n");
  try {
    if (parse(edited, "trias.yaml").text() == wanted.text()) return edited;
  } catch (const std::runtime_error&) {
    // The file is in some other style, so it is written afresh.
  }
  return wanted.text();
}

}  // namespace trias::proxy
