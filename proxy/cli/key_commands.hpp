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
void keys_rotate_master(const LoginOptions& login, const MasterChoice& choice);

}  // namespace trias::proxy
