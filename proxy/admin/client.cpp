#include "proxy/admin/client.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace trias::proxy {
namespace {

namespace json = boost::json;

json::object read_answer(const HttpResponse& response) {
  json::error_code error;
  json::value answer = json::parse(response.body, error, {}, {.allow_invalid_utf8 = true});
  const bool succeeded = response.status == Status::ok;
  if (error || !answer.is_object() || (!succeeded && !answer.get_object()["error"].is_string())) {
    throw std::runtime_error("the answer is not from Trias's admin API: check the address and the port");
  }
  if (!succeeded) throw ApiError(response.status, std::string(answer.at("error").get_string()));
  return std::move(answer.get_object());
}

}  // namespace

json::object AdminClient::get(const std::string& path) const {
  return read_answer(send_call(server, {"GET", path, user, password}));
}

json::object AdminClient::post(const std::string& path, const json::object& body) const {
  return read_answer(send_call(server, {"POST", path, user, password, json::serialize(body)}));
}

json::object AdminClient::post(const std::string& path, const json::object& body,
                               const std::function<void(std::string_view)>& take) const {
  const auto consume = [&](std::string& arrived) {
    std::size_t used = 0;
    std::string records;
    for (std::size_t end = 0; (end = arrived.find('\n', used)) != std::string::npos; used = end + 1) {
      const std::string_view line = std::string_view(arrived).substr(used, end + 1 - used);
      if (line == "\n") continue;  // only shows that the connection is alive
      if (!line.starts_with(R"({"seq":)") && !line.starts_with(R"({"export":)") &&
          !line.starts_with(R"({"bytes":)"))
        break;
      records += line;
    }
    arrived.erase(0, used);
    if (!records.empty()) take(records);
  };
  json::object answer =
      read_answer(send_call(server, {"POST", path, user, password, json::serialize(body), consume}));
  if (const json::value* error = answer.if_contains("error"))
    throw std::runtime_error(error->as_string().c_str());
  return answer;
}

}  // namespace trias::proxy
