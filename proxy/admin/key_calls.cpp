#include <fmt/chrono.h>

#include <boost/json/array.hpp>

#include "crypto/master/master_key.hpp"
#include "proxy/admin/call.hpp"
#include "proxy/keys/custody.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

json::object to_json(const MasterSettings& master) {
  json::object options;
  for (const auto& [name, value] : master.options) options[name] = value;
  return {{"provider", master.provider}, {"options", options}};
}

MasterSettings::Options options_in(const json::object& body) {
  MasterSettings::Options options;
  const json::value* given = body.if_contains("options");
  if (given == nullptr) return options;
  if (!given->is_object()) throw std::invalid_argument("the body's \"options\" must be an object");
  for (const auto& option : given->get_object()) {
    if (!option.value().is_string()) throw std::invalid_argument("each option must be a string");
    options.emplace(option.key(), option.value().get_string());
  }
  return options;
}

// The secret is always the caller's: the server's own Vault token must not go to an address that a call
// names.
MasterSettings master_in(const Call& call) {
  try {
    MasterSettings master = MasterSettings::from(call.text("provider"), options_in(call.body));
    if (master.about().secret_variable == nullptr) return master;
    std::string secret = call.text("secret");
    master.secret = crypto::Secret::take(secret);
    return master;
  } catch (const std::invalid_argument& error) {
    throw ApiError(Status::bad_request, error.what());
  }
}

}  // namespace

json::value list_keys(const Call& call) {
  json::array keys;
  for (const KeyVersion& key : call.keys.store().list()) {
    keys.push_back(json::object{{"name", key.name},
                                {"version", key.version},
                                {"id", key.id},
                                {"mode", crypto::name_of(key.mode)},
                                {"cipher", crypto::name_of(key.cipher)},
                                {"created", fmt::format("{:%FT%TZ}", fmt::gmtime(key.created))}});
  }
  return json::object{{"master", to_json(call.keys.master())}, {"keys", std::move(keys)}};
}

json::value rotate_keys(const Call& call) {
  const std::vector<std::string> names = call.governor.rotate_keys(call.text("name"));
  return json::object{{"keys", json::array(names.begin(), names.end())}};
}

json::value await_conversion(const Call& call) {
  const ConversionStatus status = call.governor.await_conversion();
  return json::object{{"running", status.is_running},
                      {"columns", status.columns},
                      {"percent", status.percent},
                      {"blocked", status.is_blocked},
                      {"failure", status.failure}};
}

json::value rotate_master_key(const Call& call) {
  const MasterSettings next = master_in(call);
  try {
    call.keys.rotate(next);
  } catch (const crypto::MasterKeyError& error) {
    throw ApiError(Status::unprocessable, std::string("the master key is unchanged: ") + error.what());
  }
  return json::object{{"master", to_json(next)}};
}

}  // namespace trias::proxy
