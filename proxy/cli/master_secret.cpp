#include "proxy/cli/master_secret.hpp"

#include <fmt/format.h>

#include <cctype>
#include <cstdlib>

#include "crypto/master/master_key.hpp"
#include "proxy/backup/recovery_key.hpp"
#include "proxy/cli/login.hpp"

namespace trias::proxy {
namespace {

using crypto::Secret;

Secret given_secret(const std::string& variable, std::string_view what, bool is_new) {
  const char* file = std::getenv((variable + "_FILE").c_str());
  if (file == nullptr) {
    std::string text =
        secret_from(variable.c_str(), fmt::format("Type the {}{}: ", is_new ? "new " : "", what),
                    is_new ? Ask::twice : Ask::once, what);
    return Secret::take(text);
  }
  if (std::getenv(variable.c_str()) != nullptr) {
    throw std::runtime_error(fmt::format("set {0} or {0}_FILE, not both", variable));
  }
  return crypto::read_secret_file(file, what);
}

}  // namespace

MasterSettings with_secret(MasterSettings master, SecretUse use) {
  const MasterProvider& provider = master.about();
  if (provider.secret_variable == nullptr) return master;
  const bool is_new = provider.name == "passphrase" && use != SecretUse::existing;
  // The old passphrase may well be in the environment, and must not be taken for the new one.
  const bool replaces = is_new && use == SecretUse::replacement;
  const Secret secret = given_secret(replaces ? "TRIAS_NEW_MASTER_PASSPHRASE" : provider.secret_variable,
                                     provider.secret_name, is_new);
  // A variable too, since "$(cat FILE)" keeps a byte-order mark and a CR.
  master.secret = Secret(crypto::without_editor_marks(secret.view()));
  return master;
}

// It may have been copied from paper, in capitals and in groups.
Secret recovery_key() {
  const Secret given = given_secret("TRIAS_RECOVERY_KEY", "recovery key", false);
  std::string digits;
  digits.reserve(given.size());
  for (const unsigned char c : crypto::without_editor_marks(given.view())) {
    if (std::isspace(c) == 0 && c != '-') digits += static_cast<char>(std::tolower(c));
  }
  Secret key = Secret::take(digits);
  if (key.size() == recovery_key_digits &&
      key.view().find_first_not_of("0123456789abcdef") == std::string::npos)
    return key;
  throw std::runtime_error(fmt::format(
      "a recovery key is the {} hexadecimal digits that `trias init` printed", recovery_key_digits));
}

}  // namespace trias::proxy
