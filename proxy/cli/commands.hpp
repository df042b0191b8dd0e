// `trias policy` and `trias account`. Each prints its result, and throws if it fails.
#pragma once

#include <filesystem>
#include <string>

#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"

namespace trias::proxy {

void policy_check(const std::filesystem::path& file);
// Either path may be empty, but not both.
void policy_plan(const LoginOptions& login, const std::filesystem::path& file,
                 const std::filesystem::path& script, Format format);
void policy_apply(const LoginOptions& login, const std::filesystem::path& file);
void policy_show(const LoginOptions& login);

void account_list(const LoginOptions& login, Format format);
void account_invite(const LoginOptions& login, const std::string& name, bool as_administrator);
void account_claim(const LoginOptions& login, const std::string& code);
void account_dismiss(const LoginOptions& login, const std::string& name);
void account_password(const LoginOptions& login);

}  // namespace trias::proxy
