#include "proxy/backup/recovery_key.hpp"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "crypto/primitives.hpp"
#include "proxy/cli/server_folder.hpp"
#include "proxy/control/private_file.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

constexpr int recovery_format = 1;

// A damaged key would go unnoticed until the day that a backup has to open.
std::string checksum_of(const RecoveryCheck& check) {
  const crypto::StreamKeys& keys = check.backup_keys;
  return crypto::to_hex(
      crypto::sha256(check.digest + keys.public_key + keys.authentication_key).substr(0, 4));
}

std::string digest_of(std::string_view seed) { return crypto::to_hex(crypto::hmac_sha256(seed, "check")); }

}  // namespace

crypto::Secret seed_of(std::string_view recovery_key) {
  std::string seed = crypto::to_hex(crypto::sha256(recovery_key));
  return crypto::Secret::take(seed);
}

void RecoveryCheck::create(const std::filesystem::path& file, std::string_view recovery_key) {
  const crypto::Secret seed = seed_of(recovery_key);
  const RecoveryCheck check{digest_of(seed.view()), crypto::StreamKeys::from(seed.view())};
  const json::object saved{{"version", recovery_format},
                           {"digest", check.digest},
                           {"public_key", crypto::to_base64(check.backup_keys.public_key)},
                           {"authentication_key", crypto::to_base64(check.backup_keys.authentication_key)},
                           {"checksum", checksum_of(check)}};
  create_private_file(file, json::serialize(saved) + "\n");
}

RecoveryCheck RecoveryCheck::read(const std::filesystem::path& file) {
  json::error_code error;
  json::value saved = json::parse(read_file(file), error);
  json::object members = saved.is_object() ? saved.get_object() : json::object();
  const auto text = [&](const char* key) {
    return members[key].is_string() ? std::string(members[key].get_string()) : std::string();
  };
  RecoveryCheck check{text("digest"),
                      {crypto::from_base64(text("public_key")).value_or(""),
                       crypto::from_base64(text("authentication_key")).value_or("")}};
  if (members["version"] == recovery_format && text("checksum") == checksum_of(check)) return check;
  throw std::runtime_error(fmt::format("{} is damaged, or not of format {}", file.native(), recovery_format));
}

bool RecoveryCheck::matches(std::string_view recovery_key) const {
  return crypto::equal_secrets(digest, digest_of(seed_of(recovery_key).view()));
}

}  // namespace trias::proxy
