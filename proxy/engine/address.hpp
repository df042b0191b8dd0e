#pragma once

#include <string>
#include <string_view>

namespace trias::proxy {

// Where the engine is, and the control role as which Trias manages it. No client's statement runs as that
// role.
struct EngineAddress {
  std::string host;  // a name, an address, or the folder of a Unix socket
  int port = 5432;
  std::string user;
  std::string password;
  std::string database;  // the default one
  std::string sslmode = "prefer";
  std::string sslrootcert;
  bool is_bundled = false;

  // Takes what libpq takes. Throws std::runtime_error, without the password, for anything else.
  static EngineAddress from_url(std::string_view url);
};

}  // namespace trias::proxy
