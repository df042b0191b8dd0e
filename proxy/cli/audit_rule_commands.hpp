// `trias audit rules` and `trias audit open`. Each prints its result, and throws if it fails.
#pragma once

#include <filesystem>
#include <string>

#include "proxy/cli/login.hpp"

namespace trias::proxy {

void audit_rules_check(const std::filesystem::path& file, const std::string& default_database);
void audit_rules_apply(const LoginOptions& login, const std::filesystem::path& file);
void audit_rules_show(const LoginOptions& login);
void audit_open(const LoginOptions& login, const std::string& sequence);

}  // namespace trias::proxy
