#include "proxy/keys/master_settings.hpp"

#include <algorithm>

#include "crypto/master/master_key.hpp"
#include "proxy/wire/saslprep.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;

constexpr int shortest_passphrase = 12;

const MasterProvider& provider_named(const std::string& name) {
  for (const MasterProvider& provider : master_providers()) {
    if (provider.name == name) return provider;
  }
  throw std::invalid_argument("the master key's provider must be file, passphrase, vault or pkcs11");
}

crypto::VaultKey vault_key(const MasterSettings::Options& options, const fs::path& folder) {
  crypto::VaultKey key{options.at("vault_address"), options.at("vault_mount"), options.at("vault_key")};
  if (options.contains("vault_namespace")) key.name_space = options.at("vault_namespace");
  if (options.contains("vault_ca_file")) key.ca_file = folder / options.at("vault_ca_file");
  return key;
}

// Keyboards differ in how they compose accents, and the same passphrase must give the same key on all.
crypto::Secret normalized(const crypto::Secret& passphrase) {
  std::string prepared = wire::prepare_password(passphrase.view());
  return crypto::Secret::take(prepared);
}

}  // namespace

const std::vector<MasterProvider>& master_providers() {
  using Kind = MasterOption::Kind;
  static const std::vector<MasterProvider> providers{
      {"file", {{"key_file", Kind::path, default_key_file, "Where to write the master key"}}},
      {"passphrase", {}, "TRIAS_MASTER_PASSPHRASE", "master passphrase"},
      {"vault",
       {{"vault_address", Kind::required, "", "As https://HOST:8200"},
        {"vault_mount", Kind::optional, "transit", "Where the transit engine is mounted"},
        {"vault_key", Kind::optional, "trias", "The transit key's name"},
        {"vault_namespace", Kind::optional, "", "Vault's namespace"},
        {"vault_ca_file", Kind::path, "", "The certificates to trust for Vault"}},
       "VAULT_TOKEN",
       "Vault token"},
      {"pkcs11",
       {{"pkcs11_module", Kind::required, "", "The absolute path of the token's library"},
        {"pkcs11_token_label", Kind::required, "", "Which token to use"},
        {"pkcs11_key_label", Kind::optional, "trias", "For the key that Trias generates"}},
       "TRIAS_PKCS11_PIN",
       "PKCS#11 PIN"},
  };
  return providers;
}

MasterSettings MasterSettings::from(const std::string& provider, Options options) {
  MasterSettings settings{provider, {}};
  for (const MasterOption& option : provider_named(provider).options) {
    const auto given = options.extract(option.name);
    const std::string value = given ? given.mapped() : std::string(option.fallback);
    if (given && (value.empty() || value.contains('\0'))) {
      throw std::invalid_argument(option.name + " is empty, or holds a NUL");
    }
    if (value.empty() && option.kind == MasterOption::Kind::required) {
      throw std::invalid_argument("the provider " + provider + " needs " + option.name);
    }
    if (!value.empty()) settings.options[option.name] = value;
  }
  if (options.empty()) return settings;
  throw std::invalid_argument("the provider " + provider + " takes no " + options.begin()->first);
}

const MasterProvider& MasterSettings::about() const { return provider_named(provider); }

fs::path MasterSettings::key_file(const fs::path& folder) const { return folder / options.at("key_file"); }

std::unique_ptr<crypto::MasterKey> MasterSettings::open(const fs::path& folder) const {
  if (provider == "passphrase") return crypto::passphrase_master(normalized(secret));
  if (provider == "vault") return crypto::vault_master(vault_key(options, folder), secret);
  if (provider == "pkcs11") {
    return crypto::pkcs11_master(
        {options.at("pkcs11_module"), options.at("pkcs11_token_label"), options.at("pkcs11_key_label")},
        secret);
  }
  return crypto::read_key_file(key_file(folder));
}

void MasterSettings::renew(const fs::path& folder) const {
  if (provider == "vault") crypto::rotate_vault_key(vault_key(options, folder), secret);
}

void MasterSettings::check_new_secret() const {
  if (provider != "passphrase") return;
  const std::string_view text = secret.view();
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
  if (std::count_if(text.begin(), text.end(), starts_character) < shortest_passphrase) {
    throw crypto::MasterKeyError("a master passphrase needs at least " + std::to_string(shortest_passphrase) +
                                 " characters");
  }
  // Such as the CR of a file saved on Windows, which nobody could type at a prompt later.
  if (std::any_of(text.begin(), text.end(), [](unsigned char byte) { return byte < ' '; })) {
    throw crypto::MasterKeyError("the master passphrase holds a line break or another control character");
  }
}

}  // namespace trias::proxy
