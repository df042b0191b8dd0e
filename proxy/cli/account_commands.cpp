#include <fmt/format.h>

#include "proxy/cli/commands.hpp"

namespace trias::proxy {

void account_list(const LoginOptions& login, Format format) {
  const boost::json::object answer = log_in(login).get("/v1/accounts");
  print(listing(answer.at("accounts").as_array(),
                {"name", "role", "login", "claimed", "in_policy", "invitation"}, format));
}

void account_invite(const LoginOptions& login, const std::string& name, bool as_administrator) {
  const char* path = as_administrator ? "/v1/administrators/invite" : "/v1/accounts/invite";
  print(visible(log_in(login).post(path, {{"name", name}}).at("code").as_string()) + "\n");
}

void account_claim(const LoginOptions& login, const std::string& code) {
  const AdminClient client = log_in(login);
  const auto answer = client.post("/v1/account/claim", {{"code", code}, {"password", new_password()}});
  const std::string role = visible(answer.at("role").as_string());
  print(fmt::format("Claimed {}{}. Log in with the new password from now on.\n", visible(login.user),
                    role == "none" ? "" : ", now one of the " + role + " administrators"));
}

void account_dismiss(const LoginOptions& login, const std::string& name) {
  const bool was_member =
      log_in(login).post("/v1/administrators/dismiss", {{"name", name}}).at("was_member").as_bool();
  print(was_member ? fmt::format("{} is now an ordinary, unclaimed account.\n", visible(name))
                   : fmt::format("Withdrew the invitation of {}.\n", visible(name)));
}

void account_password(const LoginOptions& login) {
  const AdminClient client = log_in(login);
  client.post("/v1/account/password", {{"password", new_password()}});
  print("Changed the password.\n");
}

}  // namespace trias::proxy
