// What the admin API's handlers are given.
#pragma once

#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "audit/log.hpp"
#include "proxy/admin/error.hpp"
#include "proxy/control/governor.hpp"

namespace trias::proxy {

class KeyCustody;
struct Operations;

// A call that is authenticated, permitted and already in the audit log.
struct Call {
  Governor& governor;
  const Store& store;
  KeyCustody& keys;
  const Account& caller;  // as it stood when the password was checked
  const boost::json::object& body;
  audit::Log& log;
  std::uint64_t sequence;  // of the call's own record
  const std::function<void(std::string_view lines)>& send_ahead;
  Operations& operations;

  // Throws ApiError if the body lacks this member, or it is no string.
  std::string text(std::string_view key) const;
};

boost::json::value plan_policy(const Call& call);
boost::json::value apply_policy(const Call& call);
boost::json::value show_policy(const Call& call);

boost::json::value list_accounts(const Call& call);
boost::json::value invite_account(const Call& call);
boost::json::value invite_administrator(const Call& call);
boost::json::value claim_account(const Call& call);
boost::json::value dismiss_administrator(const Call& call);
boost::json::value change_password(const Call& call);

boost::json::value list_keys(const Call& call);
boost::json::value rotate_keys(const Call& call);
boost::json::value await_conversion(const Call& call);
boost::json::value rotate_master_key(const Call& call);

boost::json::value show_cluster(const Call& call);
boost::json::value take_backup(const Call& call);

boost::json::value search_audit(const Call& call);
boost::json::value tail_audit(const Call& call);
boost::json::value export_audit(const Call& call);
boost::json::value report_audit(const Call& call);
boost::json::value verify_audit(const Call& call);
boost::json::value sign_audit_checkpoint(const Call& call);
boost::json::value show_audit_key(const Call& call);

boost::json::value apply_audit_rules(const Call& call);
boost::json::value show_audit_rules(const Call& call);
boost::json::value open_audit_values(const Call& call);

}  // namespace trias::proxy
