#include "proxy/cli/operation_commands.hpp"

namespace trias::proxy {

void cluster_status(const LoginOptions& login, Format format) {
  const boost::json::object answer = log_in(login).get("/v1/cluster");
  print(listing(answer.at("nodes").as_array(),
                {"name", "role", "pid", "leader", "state", "address", "version"}, format));
}

}  // namespace trias::proxy
