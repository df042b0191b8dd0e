#include "proxy/admin/api.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <optional>
#include <vector>

#include "policy/refusal.hpp"
#include "proxy/admin/call.hpp"
#include "proxy/admin/operations.hpp"
#include "proxy/admin/upstream_calls.hpp"
#include "proxy/audit/auditor.hpp"
#include "proxy/engine/control_connection.hpp"
#include "proxy/observe/tally.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;
using policy::AdminRole;

constexpr std::size_t max_policy_call_bytes = 32 << 20;
constexpr std::size_t max_account_call_bytes = 64 << 10;

enum class Callers : std::uint8_t {
  any_account,
  administrators,
  data_administrators,
  security_administrators,
  audit_administrators
};

struct Route {
  std::string_view method;
  std::string_view path;
  std::string_view action;  // in the audit log
  Callers callers;
  json::value (*handle)(const Call&);
  std::vector<std::string_view> members;  // that the body may have

  bool takes(std::string_view key) const { return std::count(members.begin(), members.end(), key) > 0; }
};

const std::vector<Route>& routes() {
  using enum Callers;
  // clang-format off
  static const std::vector<Route> table{
      {"GET",  "/v1/policy",                 "policy show",      security_administrators, show_policy,           {}},
      {"POST", "/v1/policy/plan",            "policy plan",      security_administrators, plan_policy,           {"policy", "file", "script"}},
      {"POST", "/v1/policy/apply",           "policy apply",     security_administrators, apply_policy,          {"policy", "file"}},
      {"GET",  "/v1/accounts",               "account list",     administrators,          list_accounts,         {}},
      {"POST", "/v1/accounts/invite",        "account invite",   security_administrators, invite_account,        {"name"}},
      {"POST", "/v1/administrators/invite",  "account invite",   administrators,          invite_administrator,  {"name"}},
      {"POST", "/v1/administrators/dismiss", "account dismiss",  administrators,          dismiss_administrator, {"name"}},
      {"POST", "/v1/account/claim",          "account claim",    any_account,             claim_account,         {"code", "password"}},
      {"POST", "/v1/account/password",       "account password", any_account,             change_password,       {"password"}},
      {"GET",  "/v1/keys",                   "keys list",        security_administrators, list_keys,             {}},
      {"POST", "/v1/keys/rotate",            "keys rotate",      security_administrators, rotate_keys,           {"name"}},
      {"GET",  "/v1/keys/conversion",        "keys status",      security_administrators, await_conversion,      {}},
      {"POST", "/v1/keys/master",            "keys rotate",      security_administrators, rotate_master_key,     {"provider", "options", "secret"}},
      {"GET",  "/v1/cluster",                "cluster status",   administrators,          show_cluster,          {}},
      {"POST", "/v1/backup",                 "backup",           data_administrators,     take_backup,           {"without_data"}},
      {"POST", "/v1/audit/search",           "audit search",     audit_administrators,    search_audit,          {"query", "limit"}},
      {"POST", "/v1/audit/tail",             "audit tail",       audit_administrators,    tail_audit,            {"query", "limit", "follow"}},
      {"POST", "/v1/audit/export",           "audit export",     audit_administrators,    export_audit,          {"query", "signed"}},
      {"POST", "/v1/audit/report",           "audit report",     audit_administrators,    report_audit,          {"query"}},
      {"POST", "/v1/audit/verify",           "audit verify",     audit_administrators,    verify_audit,          {"checkpoint"}},
      {"GET",  "/v1/audit/checkpoint",       "audit checkpoint", audit_administrators,    sign_audit_checkpoint, {}},
      {"GET",  "/v1/audit/key",              "audit key",        audit_administrators,    show_audit_key,        {}},
      {"GET",  "/v1/audit/rules",            "audit rules show", audit_administrators,    show_audit_rules,      {}},
      {"POST", "/v1/audit/rules",            "audit rules apply", audit_administrators,   apply_audit_rules,     {"rules", "file"}},
      {"POST", "/v1/audit/open",             "audit open",       audit_administrators,    open_audit_values,     {"name"}},
      {"POST", "/v1/adopt/plan",             "adopt plan",       administrators,          plan_adoption,         {"name", "roles", "schemas", "tables"}},
      {"POST", "/v1/adopt/agree",            "adopt agree",      administrators,          agree_to_adoption,     {"name", "roles", "schemas", "tables"}},
      {"POST", "/v1/adopt",                  "adopt",            administrators,          run_adoption,          {"name", "roles", "schemas", "tables"}},
      {"POST", "/v1/release/plan",           "release database plan", administrators,     plan_release,          {"name"}},
      {"POST", "/v1/release/agree",          "release database agree", administrators,    agree_to_release,      {"name"}},
      {"POST", "/v1/release",                "release database", administrators,          run_release,           {"name"}},
      {"POST", "/v1/agreements/withdraw",    "agreements withdraw", administrators,       withdraw_agreements,   {}},
      {"GET",  "/v1/doctor",                 "doctor",           administrators,          run_doctor,            {}},
      {"POST", "/v1/doctor/repair",          "doctor repair",    security_administrators, repair_and_examine,    {}},
  };
  // clang-format on
  return table;
}

const Route* route_of(const HttpRequest& request) {
  for (const Route& route : routes()) {
    if (route.method == request.method && route.path == request.path) return &route;
  }
  return nullptr;
}

void authorize(const Route& route, const Account& caller) {
  if (route.callers == Callers::administrators && caller.role == AdminRole::none) {
    throw ApiError(Status::forbidden, fmt::format("only an administrator may run {}", route.action));
  }
  if (route.callers == Callers::data_administrators && caller.role != AdminRole::data) {
    throw ApiError(Status::forbidden, fmt::format("only a data administrator may run {}", route.action));
  }
  if (route.callers == Callers::security_administrators && caller.role != AdminRole::security) {
    throw ApiError(Status::forbidden, fmt::format("only a security administrator may run {}", route.action));
  }
  if (route.callers == Callers::audit_administrators && caller.role != AdminRole::audit) {
    throw ApiError(Status::forbidden, fmt::format("only an audit administrator may run {}", route.action));
  }
}

json::object read_body(const Route& route, const HttpRequest& request) {
  if (route.members.empty()) return {};
  const std::size_t limit = route.takes("file") ? max_policy_call_bytes : max_account_call_bytes;
  json::error_code error;
  json::value body = json::parse(request.read_body(limit), error);
  if (error || !body.is_object())
    throw ApiError(Status::bad_request, "the body must be a JSON object, in UTF-8");
  for (const auto& member : body.get_object()) {
    if (route.takes(member.key())) continue;
    throw ApiError(Status::bad_request, fmt::format("the body has an unknown member; it may have {}",
                                                    fmt::join(route.members, ", ")));
  }
  return std::move(body.get_object());
}

struct Failure {
  Status status;
  std::string message;
  std::string reason;  // for the audit log: other messages than ours may quote a script or a value
  std::string sqlstate;
};

Failure current_failure() {
  try {
    throw;
  } catch (const ApiError& error) {
    return {error.status, error.what(), error.what()};
  } catch (const policy::PolicyError& error) {
    return {Status::unprocessable, error.what(), "the file has faults"};
  } catch (const policy::Refusal& error) {
    const std::string message = error.what() + (error.hint.empty() ? "" : "\n  " + error.hint);
    return {Status::unprocessable, message, "the input was refused", error.sqlstate};
  } catch (const EngineError& error) {
    return {Status::unavailable, std::string("the engine failed: ") + error.what(), "the engine failed",
            error.sqlstate};
  } catch (const audit::WriteError& error) {
    return {Status::unavailable, error.what(), error.what()};
  } catch (const std::exception& error) {
    return {Status::internal_error, error.what(), "internal error"};
  }
}

audit::Outcome outcome_of(Status status) {
  const bool denied =
      status == Status::unauthenticated || status == Status::forbidden || status == Status::too_many_failures;
  return denied ? audit::Outcome::denied : audit::Outcome::error;
}

struct Services {
  Governor& governor;
  const Store& store;
  Authenticator& authenticator;
  audit::Log& log;
  KeyCustody& keys;
  Operations& operations;
};

// One request, from its password to its audit record.
class AuditedCall {
 public:
  AuditedCall(const Services& services, const HttpRequest& request)
      : services_(services), request_(request), route_(route_of(request)), client_(request.client.display()) {
    // An unknown path stays out of the log: it could hold anything.
    if (route_ != nullptr) statement_ = fmt::format("{} {}", route_->method, route_->path);
  }

  HttpResponse answer() {
    json::value result;
    try {
      result = run();
    } catch (const std::exception&) {
      return refuse(current_failure());
    }
    try {
      record({.outcome = audit::Outcome::ok});
      services_.log.sync();
      return {Status::ok, json::serialize(result)};
    } catch (const audit::WriteError& error) {
      const std::string message = std::string("the call was carried out, but ") + error.what();
      return {Status::unavailable, json::serialize(json::object{{"error", message}})};
    }
  }

 private:
  json::value run() {
    const Account caller = authenticate();
    if (caller.role != AdminRole::none) room_ = audit::Room::reserve;
    if (route_ == nullptr) throw ApiError(Status::not_found, "the admin API has no such method and path");
    // A small body that names an account or has a query is read first, so that a refusal's record has it too.
    if (!route_->takes("name") && !route_->takes("query")) authorize(*route_, caller);
    const json::object body = read_body(*route_, request_);
    Call call{services_.governor,  services_.store,     services_.keys, caller, body, services_.log, 0,
              request_.send_ahead, services_.operations};
    if (body.contains("query") && !call.text("query").empty()) statement_ += ' ' + call.text("query");
    if (route_->takes("name")) objects_ = call.text("name") + '\0';
    if (route_->takes("provider")) objects_ = "master key: " + call.text("provider") + '\0';
    authorize(*route_, caller);
    check_still_governs(services_.store, route_->action);
    sequence_ = call.sequence = services_.log.begin(intent(), room_);
    return route_->handle(call);
  }

  Account authenticate() const {
    if (!request_.confidential)
      throw ApiError(Status::forbidden, "plain HTTP is for loopback only: use https://");
    if (request_.user.empty())
      throw ApiError(Status::unauthenticated, "log in with HTTP Basic authentication");
    const std::string& address = request_.client.address;
    if (services_.authenticator.throttled(address, request_.user)) {
      throw ApiError(Status::too_many_failures, "too many failed logins from this address: try again later");
    }
    auto account = services_.authenticator.check_password(address, request_.user, request_.password);
    if (!account) throw ApiError(Status::unauthenticated, "password authentication failed");
    return std::move(*account);
  }

  HttpResponse refuse(const Failure& failure) {
    try {
      record({.outcome = outcome_of(failure.status), .sqlstate = failure.sqlstate, .reason = failure.reason});
    } catch (const audit::WriteError&) {
      // Nothing was done, and the caller is refused either way.
    }
    return {failure.status, json::serialize(json::object{{"error", failure.message}})};
  }

  audit::Intent intent() const {
    return {.user = request_.user,
            .client = client_,
            .application = "admin API",
            .action = route_ != nullptr ? route_->action : "unknown call",
            .objects = objects_,
            .statement = statement_};
  }

  void record(audit::Result result) {
    count_admin_call(result.outcome);
    result.duration =
        std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - started_);
    if (sequence_) return services_.governor.auditor().finish(*sequence_, intent(), result);
    services_.governor.auditor().record(intent(), result, room_);
  }

  const Services& services_;
  const HttpRequest& request_;
  const Route* route_;
  std::string client_;
  std::string statement_;
  std::string objects_;
  audit::Room room_ = audit::Room::common;
  std::optional<std::uint64_t> sequence_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace

std::string Call::text(std::string_view key) const {
  const json::value* member = body.if_contains(key);
  if (member == nullptr || !member->is_string() || member->get_string().find('\0') != json::string::npos) {
    throw ApiError(Status::bad_request, fmt::format("the body's \"{}\" must be a string without NUL", key));
  }
  return std::string(member->get_string());
}

HttpServer::Handler admin_api(Governor& governor, const Store& store, Authenticator& authenticator,
                              audit::Log& log, KeyCustody& keys, Operations& operations) {
  return [services =
              Services{governor, store, authenticator, log, keys, operations}](const HttpRequest& request) {
    if (auto vitals = services.operations.monitor.answer(request)) return std::move(*vitals);
    return AuditedCall(services, request).answer();
  };
}

}  // namespace trias::proxy
