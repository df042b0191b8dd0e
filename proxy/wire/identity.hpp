// The certificate and key that a server presents, which can be replaced while it listens.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

struct ssl_ctx_st;

namespace trias::wire {

// Safe to use from any thread.
class Identity {
 public:
  // This and reload() throw std::runtime_error unless both files are sound and match.
  Identity(std::filesystem::path certificate, std::filesystem::path private_key);
  // Connections that are open keep the certificate that they began with.
  void reload();
  // The context must not outlive this.
  void present_on(ssl_ctx_st* context);

 private:
  std::shared_ptr<ssl_ctx_st> current() const;

  const std::filesystem::path certificate_;
  const std::filesystem::path private_key_;
  mutable std::mutex mutex_;
  std::shared_ptr<ssl_ctx_st> loaded_;  // only holds the chain and the key
};

}  // namespace trias::wire
