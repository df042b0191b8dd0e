// DIR/logins.yaml: the certificate authority and the directory that may vouch for accounts. They are the
// host's to name. If the policy named them, the security administrator could vouch for himself as anyone.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "policy/model/policy.hpp"

namespace trias::proxy {

struct DirectoryServer {
  std::string url;
  std::string address;        // host:port
  bool starts_plain = false;  // ldap://, which is upgraded by StartTLS
};

struct LoginSource {
  static constexpr std::string_view placeholder = "{name}";

  std::filesystem::path ca_file;             // for clients' certificates, or for the directory's
  std::map<std::string, std::string> names;  // of accounts that the source knows by another name
  std::filesystem::path crl_file;            // certificate only; may be empty
  std::vector<DirectoryServer> servers;      // ldap only
  std::string bind_as;                       // ldap only; holds the placeholder

  const std::string& name_of(const std::string& account) const;
  // A directory may ignore case, spaces and accents, and so let ada's password open the account "Ada" too.
  // Such a spelling counts only if the host has listed it.
  bool is_doubtful_to_directory(const std::string& account) const;
};

// Throws std::runtime_error if the file is missing, faulty, or has no section for this method.
LoginSource read_login_source(const std::filesystem::path& file, policy::LoginMethod method);

// A problem for each new login in `next` that the host hasn't set up.
std::vector<policy::Problem> check_new_logins(const std::filesystem::path& file,
                                              const policy::Policy& current, const policy::Policy& next);

}  // namespace trias::proxy
