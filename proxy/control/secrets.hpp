// Secrets that only the proxy knows, all derived from one key file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace trias::proxy {

class Secrets {
 public:
  // Writes a new key, mode 0600. Fails if the file exists.
  static void create(const std::filesystem::path& file);
  // Fails if the file is missing, damaged, or readable by others.
  explicit Secrets(const std::filesystem::path& file);

  // 32 bytes, different for each purpose.
  std::string key_for(std::string_view purpose) const;
  // The password of an account's engine role, and its verifier for CREATE ROLE ... PASSWORD.
  std::string engine_password(std::string_view account) const;
  std::string engine_verifier(std::string_view account) const;

 private:
  std::string root_;
};

}  // namespace trias::proxy
