// DIR, the folder that holds all of a server's state.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/control/settings.hpp"
#include "storage/supervisor/descriptor.hpp"

namespace trias::proxy {

// Throws if it can't be read, or is larger than any policy or script that the admin API takes.
std::string read_file(const std::filesystem::path& file);

// The same, and throws unless it is UTF-8.
std::string read_text(const std::filesystem::path& file);

struct ServerFolder {
  std::filesystem::path path;

  std::filesystem::path settings_file() const { return path / "trias.yaml"; }
  std::filesystem::path logins() const { return path / "logins.yaml"; }
  std::filesystem::path store() const { return path / "control.db"; }
  std::filesystem::path audit() const { return path / "audit"; }
  std::filesystem::path audit_key() const { return path / "audit.pub"; }
  std::filesystem::path engine() const { return path / "engine"; }
  std::filesystem::path demo() const { return path / "demo.json"; }
  std::filesystem::path keys() const { return path / "keys"; }
  std::filesystem::path root_key() const { return keys() / "root.key"; }
  std::filesystem::path recovery_check() const { return keys() / "recovery.json"; }
  std::filesystem::path upstream_password() const { return keys() / "upstream.password"; }
  std::filesystem::path tls() const { return path / "tls"; }
  std::filesystem::path certificate() const { return tls() / "server.crt"; }
  std::filesystem::path private_key() const { return tls() / "server.key"; }

  Settings read_settings() const;
  // Keeps every other trias process from serving or changing the folder. Throws if one does already.
  [[nodiscard]] std::unique_ptr<storage::Descriptor> lock() const;
};

// Takes a missing or empty folder, locked and private. Unless it is kept, everything is put back as it was.
class NewFolder {
 public:
  explicit NewFolder(ServerFolder folder);
  ~NewFolder();
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;

  void keep() { kept_ = true; }

 private:
  ServerFolder folder_;
  std::vector<std::filesystem::path> made_;  // innermost first
  std::unique_ptr<storage::Descriptor> lock_;
  std::filesystem::perms mode_before_;
  bool kept_ = false;
};

}  // namespace trias::proxy
