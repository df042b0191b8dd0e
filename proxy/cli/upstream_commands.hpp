// `trias adopt`, `trias release` and `trias doctor`. Each prints its result, and throws if it fails.
#pragma once

#include <string>
#include <vector>

#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"

namespace trias::proxy {

struct UpstreamOptions {
  std::string database;
  std::vector<std::string> roles;
  std::vector<std::string> schemas;
  std::vector<std::string> tables;
  bool plans = false;
  bool agrees = false;
  bool withdraws = false;
  bool repairs = false;
};

void adopt_command(const LoginOptions& login, const UpstreamOptions& options, Format format);
void release_command(const LoginOptions& login, const UpstreamOptions& options, Format format);
// Also throws if it finds a problem.
void doctor_command(const LoginOptions& login, const UpstreamOptions& options, Format format);

}  // namespace trias::proxy
