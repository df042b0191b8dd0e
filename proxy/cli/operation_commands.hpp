// The commands that look after a server as a whole. Each prints its result, and throws if it fails.
#pragma once

#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"

namespace trias::proxy {

void cluster_status(const LoginOptions& login, Format format);

}  // namespace trias::proxy
