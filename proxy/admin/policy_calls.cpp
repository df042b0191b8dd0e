#include <boost/json/array.hpp>

#include "proxy/admin/call.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

PolicyVersion policy_in_force(const Store& store) {
  return store.current_policy().value_or(PolicyVersion{.text = "version: 1\n"});
}

PolicyFile file_of(const Call& call) {
  return {call.body.contains("file") ? call.text("file") : "policy", call.text("policy")};
}

json::array to_json(const std::vector<NeededApproval>& approvals) {
  json::array list;
  for (const NeededApproval& approval : approvals) {
    list.push_back(json::object{{"object", approval.object},
                                {"reason", approval.reason},
                                {"digest", approval.digest},
                                {"sql", approval.sql},
                                {"approved", approval.approved}});
  }
  return list;
}

json::object to_json(const PolicyPlan& plan) {
  return {{"version", plan.version},
          {"changes", json::array(plan.changes.begin(), plan.changes.end())},
          {"notes", json::array(plan.notes.begin(), plan.notes.end())},
          {"stored_code", to_json(plan.stored_code)},
          {"statements", to_json(plan.statements)}};
}

}  // namespace

json::value plan_policy(const Call& call) {
  const PolicyFile file = call.body.contains("policy")
                              ? file_of(call)
                              : PolicyFile{"the policy in force", policy_in_force(call.store).text};
  return to_json(call.governor.plan(file, call.body.contains("script") ? call.text("script") : ""));
}

json::value apply_policy(const Call& call) {
  json::object applied = to_json(call.governor.apply(file_of(call), call.caller.name));
  applied["converting"] = call.governor.await_conversion().is_running;
  return applied;
}

json::value show_policy(const Call& call) {
  const PolicyVersion policy = policy_in_force(call.store);
  return json::object{
      {"version", policy.number}, {"time", policy.time}, {"author", policy.author}, {"policy", policy.text}};
}

}  // namespace trias::proxy
