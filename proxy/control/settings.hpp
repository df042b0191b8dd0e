// The contents of DIR/trias.yaml.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "audit/log.hpp"
#include "proxy/engine/address.hpp"
#include "proxy/keys/master_settings.hpp"

namespace trias::proxy {

struct Listener {
  std::string address;
  int port = 0;
  std::string display() const;  // as in a URL
};

struct Limits {
  int connections = 20'000;
  int login_seconds = 30;
  int drain_seconds = 5;
  int engine_connections = 500;  // the pool's size
  int wait_seconds = 60;         // for one of them
};

struct Logging {
  std::string format = "text";
  std::string level = "info";
};

struct Settings {
  Listener sql{"127.0.0.1", 6543};
  Listener admin{"127.0.0.1", 6580};
  Limits limits;
  Logging log;
  audit::LogSettings audit;
  MasterSettings master_key;
  std::optional<EngineAddress> upstream;  // its password is neither read nor written here

  // Throws std::runtime_error, as "FILE:LINE:COLUMN: message". `file` is only for messages.
  static Settings parse(const std::string& text, std::string_view file);
  std::string text() const;
  // Valid settings' text with another `master_key` section. The rest stays as written, if it is in block
  // style.
  static std::string with_master_key(const std::string& text, const MasterSettings& master);
};

}  // namespace trias::proxy
