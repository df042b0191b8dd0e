#include "proxy/cli/certificate.hpp"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <memory>
#include <stdexcept>

#include "crypto/primitives.hpp"

namespace trias::proxy {
namespace {

constexpr int days_valid = 3650;

void require(bool succeeded) {
  if (succeeded) return;
  throw std::runtime_error(std::string("can't make the TLS certificate: ") +
                           ERR_error_string(ERR_get_error(), nullptr));
}

template <typename T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*release)(T*)) {
  require(object != nullptr);
  return {object, release};
}

std::string alternative_names() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const std::string names = "DNS:localhost,IP:127.0.0.1,IP:::1";
  return host.front() == '\0' ? names : names + ",DNS:" + host.data();
}

void add_extension(X509* certificate, int kind, const std::string& value) {
  X509V3_CTX context;
  X509V3_set_ctx(&context, certificate, certificate, nullptr, nullptr, 0);
  const auto extension =
      owned(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
  require(X509_add_ext(certificate, extension.get(), -1) == 1);
}

// The name is random in part, since clients that trust several servers' certificates look them up by it.
void set_identity(X509* certificate) {
  const std::string id = crypto::to_hex(crypto::random_bytes(7));
  const std::string title = "Trias " + id;
  X509_NAME* name = X509_get_subject_name(certificate);
  require(ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), std::stoull(id, nullptr, 16) + 1) == 1);
  require(X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC,
                                     reinterpret_cast<const unsigned char*>(title.c_str()), -1, -1, 0) == 1);
  require(X509_set_issuer_name(certificate, name) == 1);
}

template <typename Write>
std::string pem_from(Write write) {
  const auto memory = owned(BIO_new(BIO_s_mem()), BIO_free_all);
  require(write(memory.get()) == 1);
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(memory.get(), &text));
  return {text, size};
}

}  // namespace

Certificate make_certificate() {
  const auto key = owned(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto holder = owned(X509_new(), X509_free);
  X509* certificate = holder.get();
  require(X509_set_version(certificate, X509_VERSION_3) == 1);
  require(X509_set_pubkey(certificate, key.get()) == 1);
  set_identity(certificate);
  // Valid from yesterday, for clients whose clocks are behind.
  require(X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr);
  require(X509_time_adj_ex(X509_getm_notAfter(certificate), days_valid, 0, nullptr) != nullptr);
  add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE");
  add_extension(certificate, NID_ext_key_usage, "serverAuth");
  add_extension(certificate, NID_subject_key_identifier, "hash");
  add_extension(certificate, NID_subject_alt_name, alternative_names());
  require(X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  return {pem_from([&](BIO* out) { return PEM_write_bio_X509(out, certificate); }), pem_from([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

}  // namespace trias::proxy
