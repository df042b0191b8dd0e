#include "proxy/admin/call.hpp"
#include "proxy/admin/operations.hpp"

namespace trias::proxy {

boost::json::value show_cluster(const Call& call) {
  return boost::json::object{{"nodes", call.operations.monitor.nodes()}};
}

}  // namespace trias::proxy
