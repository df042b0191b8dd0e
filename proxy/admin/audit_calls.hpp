// What the audit log's calls share with the commands that also work with no server.
#pragma once

#include <boost/json/object.hpp>

#include "audit/verify/verify.hpp"

namespace trias::proxy {

boost::json::object to_json(const audit::Verification& verification);
// Throws ApiError if the text is no checkpoint.
audit::Checkpoint checkpoint_in(std::string_view text);

}  // namespace trias::proxy
