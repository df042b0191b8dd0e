#include "proxy/keys/keyring.hpp"

#include <fmt/core.h>

#include "policy/refusal.hpp"

namespace trias::proxy {
namespace {

template <typename Tool>
Tool& tool_for(std::map<std::uint32_t, Tool>& tools, const KeyStore& store, std::uint32_t key) {
  const auto found = tools.find(key);
  return found != tools.end() ? found->second : tools.emplace(key, key_numbered(store, key)).first->second;
}

}  // namespace

crypto::ColumnKey key_numbered(const KeyStore& store, std::uint32_t id) {
  std::optional<crypto::ColumnKey> key = store.find(id);
  if (!key)
    throw policy::Refusal("58000", fmt::format("the key store has no key {}", id), "Restore keys/keys.db.");
  return std::move(*key);
}

void Keyring::seal(std::uint32_t key, std::string_view plaintext, std::string& out) {
  tool_for(sealers_, store_, key).seal(plaintext, out);
}

void Keyring::open(std::uint32_t key, std::string_view sealed, std::string& out) {
  try {
    tool_for(openers_, store_, key).open(sealed, out);
  } catch (const crypto::OpenError& error) {
    throw policy::Refusal("XX001", fmt::format("an encrypted value can't be opened: {}", error.what()),
                          "Restore the row from a backup, or overwrite the value.");
  }
}

}  // namespace trias::proxy
