#include "proxy/login/sources.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <expected>

#include "policy/model/reader.hpp"
#include "policy/model/text.hpp"
#include "proxy/cli/server_folder.hpp"
#include "proxy/login/authorities.hpp"

namespace trias::proxy {
namespace {

using policy::Fields;
using policy::LoginMethod;
using policy::YamlNode;

bool is_host(std::string_view text) {
  const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
  if (is_bracketed) text = text.substr(1, text.size() - 2);
  const std::string_view marks = is_bracketed ? ":." : "-._";
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char each) {
    return std::isalnum(each) != 0 || marks.contains(static_cast<char>(each));
  });
}

std::optional<DirectoryServer> parse_directory_url(const std::string& url) {
  const bool starts_plain = url.starts_with("ldap://");
  if (!starts_plain && !url.starts_with("ldaps://")) return std::nullopt;
  std::string_view host = std::string_view(url).substr(url.find('/') + 2);
  if (host.ends_with('/')) host.remove_suffix(1);
  std::uint16_t port = starts_plain ? 389 : 636;
  if (const std::size_t colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    const char* end = host.data() + host.size();
    const auto parsed = std::from_chars(host.data() + colon + 1, end, port);
    if (parsed.ec != std::errc{} || parsed.ptr != end || port == 0) return std::nullopt;
    host = host.substr(0, colon);
  }
  if (!is_host(host)) return std::nullopt;
  return DirectoryServer{url, fmt::format("{}:{}", host, port), starts_plain};
}

class SourceReader {
 public:
  explicit SourceReader(const std::filesystem::path& file) : file_(file), read_(file.native()) {}

  LoginSource read(const YamlNode& root, LoginMethod method) && {
    const Fields top = read_.fields(root, "the logins", {"version", "certificate", "ldap"});
    if (const YamlNode* version = top["version"]; version == nullptr || version->text != "1")
      read_.report(root.place, "this Trias reads only logins with \"version: 1\"");
    const std::string_view name = login_name(method);
    const YamlNode* section = top[name];
    if (section == nullptr) {
      read_.report(root.place, fmt::format("there is no section \"{}\"", name));
    } else if (method == LoginMethod::certificate) {
      const Fields fields = read_common(*section, name, {"ca_file", "names", "crl_file"});
      source_.crl_file = path_in(fields["crl_file"], "crl_file");
    } else {
      const Fields fields = read_common(*section, name, {"ca_file", "names", "url", "bind_as"});
      if (const YamlNode* urls = needed(*section, fields, "url")) read_servers(*urls);
      if (const YamlNode* pattern = needed(*section, fields, "bind_as")) read_pattern(*pattern);
    }
    read_.finish();
    return std::move(source_);
  }

 private:
  const YamlNode* needed(const YamlNode& section, const Fields& fields, std::string_view key) {
    if (fields[key] == nullptr && !fields.faulty)
      read_.report(section.place, fmt::format("this section lacks the key \"{}\"", key));
    return fields[key];
  }

  std::string line_in(const YamlNode& node, std::string_view what) {
    if (read_.is_text(node, what) && (node.text.empty() || policy::has_control_character(node.text)))
      read_.report(node.place, fmt::format("{} must be one line of text", what));
    return node.text;
  }

  std::filesystem::path path_in(const YamlNode* node, std::string_view what) {
    return node == nullptr ? std::filesystem::path() : file_.parent_path() / line_in(*node, what);
  }

  Fields read_common(const YamlNode& section, std::string_view name, const std::vector<std::string>& keys) {
    Fields fields = read_.fields(section, name, keys);
    source_.ca_file = path_in(needed(section, fields, "ca_file"), "ca_file");
    for (const policy::YamlEntry& entry : read_.entries(fields["names"], "names"))
      source_.names[entry.key->text] = line_in(*entry.value, "a name");
    return fields;
  }

  void read_servers(const YamlNode& urls) {
    constexpr const char* help = "write ldaps://HOST[:PORT], or ldap://HOST[:PORT] for StartTLS";
    if (urls.kind != YamlNode::Kind::text && urls.items.empty())
      return read_.report(urls.place, "url names no server", help);
    for (const YamlNode* url : read_.texts(&urls, "url")) {
      if (auto server = parse_directory_url(url->text)) {
        source_.servers.push_back(std::move(*server));
      } else {
        read_.report(url->place, fmt::format("{} isn't a directory's URL", policy::shown(url->text)), help);
      }
    }
  }

  void read_pattern(const YamlNode& pattern) {
    source_.bind_as = line_in(pattern, "bind_as");
    if (source_.bind_as.contains(LoginSource::placeholder)) return;
    read_.report(pattern.place, "bind_as must hold {name}",
                 R"(for example, "uid={name},ou=people,dc=example,dc=org")");
  }

  const std::filesystem::path& file_;
  policy::Reader read_;
  LoginSource source_;
};

std::expected<LoginSource, std::string> usable_source(const std::filesystem::path& file, LoginMethod method) {
  try {
    LoginSource source = read_login_source(file, method);
    const Authorities loaded(source.ca_file, source.crl_file);
    return source;
  } catch (const std::runtime_error& error) {
    return std::unexpected(std::string(policy::trimmed(error.what())));
  }
}

}  // namespace

const std::string& LoginSource::name_of(const std::string& account) const {
  const auto found = names.find(account);
  return found == names.end() ? account : found->second;
}

bool LoginSource::is_doubtful_to_directory(const std::string& account) const {
  return !names.contains(account) && std::ranges::any_of(account, [](unsigned char each) {
    return each <= ' ' || each > '~' || (each >= 'A' && each <= 'Z');
  });
}

LoginSource read_login_source(const std::filesystem::path& file, LoginMethod method) {
  const std::string text = read_file(file);
  return SourceReader(file).read(policy::YamlTree(text, file.native()).root(), method);
}

std::vector<policy::Problem> check_new_logins(const std::filesystem::path& file,
                                              const policy::Policy& current, const policy::Policy& next) {
  std::vector<policy::Problem> problems;
  std::map<LoginMethod, std::expected<LoginSource, std::string>> sources;
  for (const auto& [name, user] : next.users) {
    if (user.login == LoginMethod::password || user.login == current.login_of(name)) continue;
    const bool is_first = !sources.contains(user.login);
    if (is_first) sources.emplace(user.login, usable_source(file, user.login));
    const auto& source = sources.at(user.login);
    if (!source && is_first) {
      problems.push_back(
          {user.place,
           fmt::format("login: {} isn't set up on the server: {}", login_name(user.login), source.error()),
           "Whoever runs the server's host sets it up, in logins.yaml."});
    } else if (source && user.login == LoginMethod::ldap && source->is_doubtful_to_directory(name)) {
      problems.push_back({user.place,
                          fmt::format("a directory could take {} for another name, since it has a capital, a "
                                      "space or a character outside ASCII",
                                      policy::shown(name)),
                          "Whoever runs the server's host lists it under names, in logins.yaml."});
    }
  }
  return problems;
}

}  // namespace trias::proxy
