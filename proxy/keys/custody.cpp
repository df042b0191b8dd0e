#include "proxy/keys/custody.hpp"

#include <sys/stat.h>

#include <fstream>
#include <sstream>

#include "crypto/master/master_key.hpp"
#include "proxy/control/private_file.hpp"
#include "proxy/control/settings.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using crypto::MasterKeyError;

// Nothing, if the file names that master key already.
std::optional<std::string> settings_naming(const MasterSettings& master, const fs::path& file) {
  std::ifstream input(file);
  if (!input) throw std::system_error(errno, std::generic_category(), "can't read " + file.string());
  std::ostringstream text;
  text << input.rdbuf();
  if (Settings::parse(text.str(), file.native()).master_key.names_same_key(master)) return std::nullopt;
  return Settings::with_master_key(text.str(), master);
}

bool only_root_can_change(const fs::path& file) {
  struct stat status{};
  return ::stat(file.c_str(), &status) == 0 && status.st_uid == 0 &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Every folder on the way counts, or a link in it could be swapped between this check and the loading.
bool is_installed_by_root(const fs::path& module) {
  std::error_code error;
  for (fs::path path : {module, fs::canonical(module, error)}) {
    for (; path.has_relative_path(); path = path.parent_path()) {
      if (!only_root_can_change(path)) return false;
    }
  }
  return module.is_absolute() && !error;
}

}  // namespace

void KeyCustody::create(const fs::path& folder, const MasterSettings& master) {
  master.check_new_secret();
  if (master.provider == "file")
    create_private_file(master.key_file(folder), crypto::generate_key_file().view());
  KeyStore::create(store_file(folder), *master.open(folder));
}

KeyCustody::KeyCustody(const fs::path& settings_file, const MasterSettings& master)
    : settings_file_(settings_file),
      folder_(settings_file.parent_path()),
      store_(store_file(folder_), *master.open(folder_)),
      master_{master.provider, master.options} {}

MasterSettings KeyCustody::master() const {
  const std::lock_guard lock(mutex_);
  return master_;
}

void KeyCustody::while_still(const std::function<void(const MasterSettings&)>& work) const {
  const std::lock_guard lock(mutex_);
  work(master_);
}

void KeyCustody::check_allowed(const MasterSettings& next) const {
  next.check_new_secret();
  if (next.names_same_key(master_)) return;
  if (next.provider == "file" && !next.names_same_key({})) {
    throw MasterKeyError(
        "a new key file is written only to keys/master.key: "
        "move it on the host afterwards, and set key_file in trias.yaml");
  }
  if (next.provider != "pkcs11") return;
  const std::string& module = next.options.at("pkcs11_module");
  const bool in_use = master_.provider == "pkcs11" && master_.options.at("pkcs11_module") == module;
  if (!in_use && !is_installed_by_root(module)) {
    throw MasterKeyError(
        "the PKCS#11 module must be the absolute path of a file on the server that only root can change");
  }
}

void KeyCustody::rotate(const MasterSettings& next) {
  const std::lock_guard lock(mutex_);
  check_allowed(next);
  const std::optional<std::string> settings = settings_naming(next, settings_file_);
  if (next.names_same_key(master_)) next.renew(folder_);
  const bool to_file = next.provider == "file";
  const bool leaves_own_file = !to_file && master_.names_same_key({});
  const crypto::Secret key_text = to_file ? crypto::generate_key_file() : crypto::Secret();
  const auto master =
      to_file ? crypto::key_file_master(key_text.view(), next.key_file(folder_)) : next.open(folder_);
  // The key file comes first, so that trias.yaml never names one that isn't there.
  store_.rotate_master(*master, [&] {
    if (to_file) replace_private_file(next.key_file(folder_), key_text.view());
    if (settings) replace_private_file(settings_file_, *settings);
    master_ = {next.provider, next.options};
  });
  std::error_code ignored;  // it opens nothing now
  if (leaves_own_file) fs::remove(folder_ / default_key_file, ignored);
}

}  // namespace trias::proxy
