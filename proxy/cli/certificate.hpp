#pragma once

#include <string>

namespace trias::proxy {

struct Certificate {
  std::string certificate_pem;
  std::string private_key_pem;
};

// Self-signed, for localhost, the loopback addresses and this host's name.
Certificate make_certificate();

}  // namespace trias::proxy
