// Adoption, release and the doctor.
#pragma once

#include "proxy/admin/call.hpp"

namespace trias::proxy {

// Once the whole engine is released, throws an ApiError for all but the review of what has been.
void check_still_governs(const Store& store, std::string_view action);

boost::json::value plan_adoption(const Call& call);
boost::json::value agree_to_adoption(const Call& call);
boost::json::value run_adoption(const Call& call);

boost::json::value plan_release(const Call& call);
boost::json::value agree_to_release(const Call& call);
// While columns are being decrypted it answers within a second, and must be called again.
boost::json::value run_release(const Call& call);

boost::json::value withdraw_agreements(const Call& call);

boost::json::value run_doctor(const Call& call);
boost::json::value repair_and_examine(const Call& call);

}  // namespace trias::proxy
