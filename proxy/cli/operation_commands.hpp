// The commands that look after a server as a whole. Each prints its result, and throws if it fails.
#pragma once

#include "proxy/cli/init.hpp"
#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"

namespace trias::proxy {

void cluster_status(const LoginOptions& login, Format format);

void backup(const LoginOptions& login, const std::filesystem::path& file, bool without_data);
void restore(const std::filesystem::path& file, const ServerFolder& folder, const PortOptions& ports);
// Gives an administrator of a stopped server a new password.
void recover(const ServerFolder& folder, const std::string& name);

}  // namespace trias::proxy
