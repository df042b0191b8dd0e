// Installs the extension and delivers keys, for tests that use the engine without the proxy.
// Usage: extension_driver URL [slot:ID:TYPMOD:KEY | key:HEX]...
#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string.hpp>
#include <iostream>

#include "proxy/keys/extension.hpp"

int main(int count, char** arguments) try {
  using namespace trias;
  if (count < 2) throw std::invalid_argument("give the engine's URL");
  std::vector<proxy::EngineSlot> slots;
  std::vector<crypto::ColumnKey> keys;
  for (int index = 2; index < count; ++index) {
    std::vector<std::string> parts;
    boost::split(parts, std::string(arguments[index]), [](char letter) { return letter == ':'; });
    if (parts[0] == "key") {
      keys.push_back(crypto::ColumnKey::from_bytes(boost::algorithm::unhex(parts.at(1))));
    } else {
      slots.push_back({std::stoi(parts.at(1)), std::stoi(parts.at(2)),
                       static_cast<std::uint32_t>(std::stoul(parts.at(3)))});
    }
  }
  const auto engine = proxy::EngineAddress::from_url(arguments[1]);
  proxy::ControlConnection connection(engine, engine.database);
  connection.run("BEGIN");
  proxy::install_extension(connection);
  if (count > 2) proxy::deliver_keys(connection, slots, keys);
  connection.run("COMMIT");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
