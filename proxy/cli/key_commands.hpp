// `trias keys`
#pragma once

#include <string>

#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"
#include "proxy/keys/master_settings.hpp"

namespace trias::proxy {

// As typed on the command line.
struct MasterChoice {
  std::string provider;  // empty if none was named
  MasterSettings::Options options;

  // Relative paths start at the working folder.
  MasterSettings settings() const;
};

void keys_list(const LoginOptions& login, Format format);
// With no name, every column key.
void keys_rotate(const LoginOptions& login, const std::string& name);
// On standard error, unless it is what was last `shown`.
void show_conversion(const boost::json::object& status, std::string& shown);
// Shows its progress on standard error. Throws if it fails.
void await_conversion(const AdminClient& client);
void keys_rotate_master(const LoginOptions& login, const MasterChoice& choice);

}  // namespace trias::proxy
