#include "proxy/wire/identity.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <stdexcept>
#include <system_error>

namespace trias::wire {
namespace {

std::string first_library_fault() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "they don't match";
}

}  // namespace

Identity::Identity(std::filesystem::path certificate, std::filesystem::path private_key)
    : certificate_(std::move(certificate)), private_key_(std::move(private_key)) {
  reload();
}

void Identity::reload() {
  ERR_clear_error();
  std::shared_ptr<SSL_CTX> next(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!next) throw std::bad_alloc();
  SSL_CTX_set_default_passwd_cb(next.get(), [](char*, int, int, void*) { return 0; });  // never prompt
  if (SSL_CTX_use_certificate_chain_file(next.get(), certificate_.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(next.get(), private_key_.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(next.get()) != 1) {
    throw std::runtime_error(fmt::format("cannot load the TLS certificate {} with the key {}: {}",
                                         certificate_.native(), private_key_.native(),
                                         first_library_fault()));
  }
  const std::lock_guard lock(mutex_);
  loaded_ = std::move(next);
}

void Identity::present_on(SSL_CTX* context) {
  const auto choose = [](SSL* connection, void* self) {
    const std::shared_ptr<SSL_CTX> loaded = static_cast<Identity*>(self)->current();
    STACK_OF(X509)* chain = nullptr;
    SSL_CTX_get0_chain_certs(loaded.get(), &chain);
    return SSL_use_cert_and_key(connection, SSL_CTX_get0_certificate(loaded.get()),
                                SSL_CTX_get0_privatekey(loaded.get()), chain, /*override=*/1);
  };
  SSL_CTX_set_cert_cb(context, choose, this);
}

std::shared_ptr<SSL_CTX> Identity::current() const {
  const std::lock_guard lock(mutex_);
  return loaded_;
}

}  // namespace trias::wire
