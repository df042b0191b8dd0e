// The admin API: who may call what, and the record of every call.
#pragma once

#include "audit/log.hpp"
#include "proxy/admin/http.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/control/governor.hpp"

namespace trias::proxy {

class KeyCustody;
struct Operations;

HttpServer::Handler admin_api(Governor& governor, const Store& store, Authenticator& authenticator,
                              audit::Log& log, KeyCustody& keys, Operations& operations);

}  // namespace trias::proxy
