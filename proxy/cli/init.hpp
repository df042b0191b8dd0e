// `trias init`
#pragma once

#include <optional>
#include <string>

#include "policy/model/subject.hpp"
#include "proxy/cli/server_folder.hpp"
#include "proxy/cli/stop_signals.hpp"

namespace trias::proxy {

struct PortOptions {
  std::optional<int> sql;
  std::optional<int> admin;
  Settings applied_to(Settings settings) const;
};

struct Administrator {
  std::string name;
  policy::AdminRole role;
  std::string password_variable;
  std::string password;
  bool generated = false;
};

struct FirstSecrets {
  Administrator data;
  Administrator security;
  Administrator audit;
  std::string recovery_key;

  // Passwords come from the environment, or else are generated. Throws if one is too short.
  static FirstSecrets choose();
  // All that isn't known already, ready to print.
  std::string describe() const;
};

std::string generate_password();

// Fills a folder that a NewFolder holds. If it throws, an upstream is left as it was.
void initialize(const ServerFolder& folder, const Settings& settings, const FirstSecrets& first,
                const StopSignals& signals);

void init(const ServerFolder& folder, const Settings& settings);

}  // namespace trias::proxy
