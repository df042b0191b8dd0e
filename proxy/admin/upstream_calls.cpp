#include "proxy/admin/upstream_calls.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "policy/refusal.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/admin/error.hpp"
#include "proxy/adopt/adoption.hpp"
#include "proxy/adopt/agreements.hpp"
#include "proxy/adopt/release.hpp"
#include "proxy/cli/output.hpp"
#include "proxy/doctor/doctor.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;
using policy::AdminRole;

std::vector<std::string> names_in(const Call& call, std::string_view key) {
  std::vector<std::string> names;
  const json::value* list = call.body.if_contains(key);
  if (list == nullptr) return names;
  const auto is_name = [](const json::value& item) {
    return item.is_string() && item.get_string().find('\0') == json::string::npos;
  };
  if (!list->is_array() || !std::ranges::all_of(list->get_array(), is_name))
    throw ApiError(Status::bad_request,
                   fmt::format("the body's \"{}\" must be a list of strings without NUL", key));
  for (const json::value& item : list->get_array()) names.emplace_back(item.get_string());
  return names;
}

// Empty if the call names none.
std::string database_in(const Call& call) {
  std::string name = call.text("name");
  if (name.empty() || (name.size() < 64 && call.governor.jurisdiction().maintenance.has_database(name)))
    return name;
  throw ApiError(Status::not_found, "there is no database " + policy::display_name(name));
}

AdoptionRequest request_in(const Call& call) {
  const std::string database = database_in(call);
  return {database.empty() ? call.governor.jurisdiction().engine.database : database, names_in(call, "roles"),
          names_in(call, "schemas"), names_in(call, "tables")};
}

// The data administrator gains tables and roles by the control role's power, which he can't have for the
// asking.
Agreements agreements_to(const Call& call, const Adoption& adoption) {
  return {call.governor.jurisdiction().store, adoption.subject(), {AdminRole::data, AdminRole::security}};
}

// It takes away what each of the three looks after.
Agreements agreements_to(const Call& call, const Release& release) {
  return {call.governor.jurisdiction().store,
          release.subject(),
          {AdminRole::data, AdminRole::security, AdminRole::audit}};
}

std::vector<std::string> role_names(const std::vector<AdminRole>& roles) {
  std::vector<std::string> names;
  names.reserve(roles.size());
  for (const AdminRole role : roles) names.emplace_back(policy::role_name(role));
  return names;
}

json::object outline_json(const Outline& outline, const std::vector<AdminRole>& awaited) {
  json::array changes;
  for (const Outline::Change& change : outline.changes) changes.emplace_back(change.text);
  const std::vector<std::string> roles = role_names(awaited);
  return {{"changes", changes},
          {"notes", json::array(outline.notes.begin(), outline.notes.end())},
          {"obstacles", json::array(outline.obstacles.begin(), outline.obstacles.end())},
          {"awaited", json::array(roles.begin(), roles.end())}};
}

void check_clear(const Outline& outline) {
  if (!outline.obstacles.empty())
    throw policy::Refusal("55000", fmt::format("{}", fmt::join(outline.obstacles, "\n")));
}

void check_concerned(const Call& call, const Agreements& agreements) {
  if (!agreements.concerns(call.caller.role))
    throw ApiError(Status::forbidden,
                   "only a data or a security administrator may agree to an adoption, or run it");
}

// Running it counts as the caller's agreement.
void check_agreed(const Call& call, const Agreements& agreements, std::string_view act) {
  check_concerned(call, agreements);
  std::vector<AdminRole> awaited = agreements.awaited();
  std::erase(awaited, call.caller.role);
  if (awaited.empty()) return;
  throw ApiError(
      Status::forbidden,
      fmt::format("{} needs the agreement of the {} administrator{}: the same command with --agree gives it",
                  act, fmt::join(role_names(awaited), " and "), awaited.size() > 1 ? "s" : ""));
}

json::value agree(const Call& call, const Outline& outline, Agreements agreements) {
  check_concerned(call, agreements);
  check_clear(outline);
  agreements.give(call.caller);
  return outline_json(outline, agreements.awaited());
}

// Each change has a record of its own, written before `work` makes it.
void on_record(const Call& call, std::string_view action, const std::string& database, const Outline& outline,
               const std::function<void()>& work) {
  std::vector<std::uint64_t> records;
  const auto finish = [&](audit::Outcome outcome) {
    for (const std::uint64_t sequence : records) call.log.finish(sequence, {.outcome = outcome});
  };
  try {
    for (const Outline::Change& change : outline.changes) {
      const std::string objects = change.object + '\0';
      records.push_back(call.log.begin({.user = call.caller.name,
                                        .application = "admin API",
                                        .database = database,
                                        .action = action,
                                        .objects = objects,
                                        .statement = change.text},
                                       audit::Room::reserve));
    }
    work();
  } catch (const std::exception& error) {
    finish(audit::Outcome::error);
    const auto* engine = dynamic_cast<const EngineError*>(&error);
    if (engine == nullptr || (engine->sqlstate != "55P03" && engine->sqlstate != "40P01")) throw;
    throw EngineError(engine->sqlstate,
                      "an open transaction is using one of the tables: try again when it has ended");
  }
  finish(audit::Outcome::ok);
}

// A fix that is a command has places for names, which must survive being pasted into a shell. The later place
// is filled first, so that a name is never taken for one.
std::string fix_for(const Finding& finding) {
  std::string fix = finding.fix;
  if (!fix.starts_with("trias adopt ")) return fix;
  const bool has_database = fix.starts_with("trias adopt --database ");
  boost::replace_first(fix, "{object}", shell_word(finding.object));
  if (has_database) boost::replace_first(fix, "{database}", shell_word(finding.database));
  return fix;
}

json::value findings_json(const std::vector<Finding>& findings) {
  json::array rows;
  for (const Finding& finding : findings) {
    rows.push_back(json::object{{"severity", finding.is_problem ? "problem" : "note"},
                                {"check", finding.check},
                                {"database", finding.database},
                                {"object", finding.object},
                                {"finding", finding.text},
                                {"fix", fix_for(finding)}});
  }
  return json::object{{"findings", rows}};
}

}  // namespace

void check_still_governs(const Store& store, std::string_view action) {
  const bool is_review = action.starts_with("audit ")
                             ? action != "audit rules apply"
                             : action.ends_with(" show") || action.ends_with(" list");
  if (is_review || !is_released(store)) return;
  throw ApiError(Status::conflict,
                 "this server has released its engine, and is left only for the review of its audit log: "
                 "`trias init` makes a new one");
}

json::value plan_adoption(const Call& call) {
  const Adoption adoption(call.governor.jurisdiction(), request_in(call));
  return outline_json(adoption.outline(), agreements_to(call, adoption).awaited());
}

json::value agree_to_adoption(const Call& call) {
  const Adoption adoption(call.governor.jurisdiction(), request_in(call));
  return agree(call, adoption.outline(), agreements_to(call, adoption));
}

json::value run_adoption(const Call& call) {
  Jurisdiction& jurisdiction = call.governor.jurisdiction();
  const AdoptionRequest request = request_in(call);
  json::object answer;
  call.governor.change_accounts([&](Store&) {
    Ledger(jurisdiction).settle();
    Adoption adoption(jurisdiction, request);
    Agreements agreements = agreements_to(call, adoption);
    check_concerned(call, agreements);
    check_clear(adoption.outline());
    answer = outline_json(adoption.outline(), {});
    if (adoption.outline().changes.empty()) return;
    check_agreed(call, agreements, "this adoption, as its plan now stands,");
    on_record(call, "adopt", request.database, adoption.outline(), [&] { adoption.carry_out(); });
    agreements.spend();
  });
  return answer;
}

json::value plan_release(const Call& call) {
  Release release(call.governor, database_in(call));
  return outline_json(release.outline(), agreements_to(call, release).awaited());
}

json::value agree_to_release(const Call& call) {
  Release release(call.governor, database_in(call));
  return agree(call, release.outline(), agreements_to(call, release));
}

json::value run_release(const Call& call) {
  const std::string database = database_in(call);
  Release release(call.governor, database);
  Agreements agreements = agreements_to(call, release);
  check_agreed(call, agreements, "a release");
  if (release.has_rules_to_lift()) {
    check_clear(release.outline());
    agreements.give(call.caller);  // so that any of the three can go on with it
    on_record(call, "release database", database, release.lifting(),
              [&] { release.lift_policy(call.caller.name); });
  }
  const ConversionStatus status = release.await_decryption();
  Outline outline;
  if (!status.is_running) {
    outline = release.outline();
    check_clear(outline);
    on_record(call, "release database", database, outline, [&] { release.finish(call.caller.name); });
    agreements.spend();
  }
  json::object answer = outline_json(outline, {});
  answer.insert({{"running", status.is_running},
                 {"columns", status.columns},
                 {"percent", status.percent},
                 {"blocked", status.is_blocked}});
  return answer;
}

json::value withdraw_agreements(const Call& call) {
  return json::object{
      {"withdrawn", Agreements::withdraw(call.governor.jurisdiction().store, call.caller.role)}};
}

json::value run_doctor(const Call& call) { return findings_json(examine(call.governor.jurisdiction())); }

json::value repair_and_examine(const Call& call) {
  repair(call.governor.jurisdiction());
  return run_doctor(call);
}

}  // namespace trias::proxy
