#include "proxy/wire/startup.hpp"

namespace trias::wire {

Startup Startup::read(Cursor packet) {
  constexpr std::size_t max_name_bytes = 63;
  Startup startup;
  for (auto name = packet.string(); !name.empty(); name = packet.string()) {
    const std::string_view value = packet.string();
    if (name.starts_with("_pq_.")) {
      startup.extensions.emplace_back(name);
    } else {
      startup.parameters[std::string(name)] = value;
    }
  }
  if (!packet.rest().empty())
    throw ProtocolError("invalid startup packet layout: expected terminator as last byte");
  std::string& user = startup.parameters["user"];
  user = user.substr(0, max_name_bytes);
  std::string& database = startup.parameters["database"];
  database = database.empty() ? user : database.substr(0, max_name_bytes);
  return startup;
}

}  // namespace trias::wire
