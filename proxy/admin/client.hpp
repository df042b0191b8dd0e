#pragma once

#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <string>

#include "proxy/admin/http.hpp"

namespace trias::proxy {

// Calls the admin API as one account. A refusal is thrown as an ApiError.
struct AdminClient {
  HttpEndpoint server;
  std::string user;
  std::string password;

  boost::json::object get(const std::string& path) const;
  boost::json::object post(const std::string& path, const boost::json::object& body) const;
  // For a call that sends records ahead of its answer. `take` gets them as they come, in whole lines.
  boost::json::object post(const std::string& path, const boost::json::object& body,
                           const std::function<void(std::string_view lines)>& take) const;
};

}  // namespace trias::proxy
