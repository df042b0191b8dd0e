#include "proxy/login/authorities.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <cstdint>

namespace trias::proxy {
namespace {

constexpr int security_level = 2;  // no RSA under 2048 bits, and no signature over MD5 or SHA-1

[[noreturn]] void disbelieve(const std::string& reason) {
  ERR_clear_error();
  throw UnsoundCertificate(reason);
}

[[noreturn]] void throw_unusable(const std::filesystem::path& file, std::string_view contents) {
  ERR_clear_error();
  throw std::runtime_error(fmt::format("can't read {} in PEM from {}", contents, file.native()));
}

template <typename T>
T* allocated(T* made) {
  if (made == nullptr) throw std::bad_alloc();
  return made;
}

struct FreeChain {
  void operator()(STACK_OF(X509) * chain) const { sk_X509_pop_free(chain, X509_free); }
};
using Chain = std::unique_ptr<STACK_OF(X509), FreeChain>;

Chain decode_chain(const std::vector<std::string>& encoded) {
  Chain chain(allocated(sk_X509_new_reserve(nullptr, static_cast<int>(encoded.size()))));
  for (const std::string& der : encoded) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(der.data());
    X509* certificate = d2i_X509(nullptr, &bytes, std::ssize(der));
    if (certificate == nullptr) disbelieve("it is damaged");
    sk_X509_push(chain.get(), certificate);
  }
  return chain;
}

std::string common_name_of(const X509* certificate) {
  const X509_NAME* subject = X509_get_subject_name(certificate);
  const int position = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (position < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, position) >= 0)
    disbelieve("its subject must have exactly one common name");
  unsigned char* bytes = nullptr;
  const int size =
      ASN1_STRING_to_UTF8(&bytes, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, position)));
  if (size < 0) disbelieve("its common name can't be read");
  std::string name(bytes, bytes + size);
  OPENSSL_free(bytes);
  return name;
}

// OpenSSL wants a revocation list for the trusted intermediate too, which only its absent root could sign.
int excuse_anchor(int passed, X509_STORE_CTX* check) {
  const int depth = X509_STORE_CTX_get_error_depth(check);
  const int fault = X509_STORE_CTX_get_error(check);
  const bool is_anchor = depth > 0 && depth == sk_X509_num(X509_STORE_CTX_get0_chain(check)) - 1;
  const bool lacks_list = fault == X509_V_ERR_UNABLE_TO_GET_CRL ||
                          fault == X509_V_ERR_UNABLE_TO_GET_CRL_ISSUER ||
                          fault == X509_V_ERR_CRL_SIGNATURE_FAILURE;
  return is_anchor && lacks_list ? 1 : passed;
}

enum class Anchor : std::uint8_t { root, intermediate };

// X509_V_OK if there is none.
int fault_in(const Chain& sent, X509_STORE* trusted, Anchor anchor) {
  const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> check(allocated(X509_STORE_CTX_new()),
                                                                              X509_STORE_CTX_free);
  if (X509_STORE_CTX_init(check.get(), trusted, sk_X509_value(sent.get(), 0), sent.get()) != 1 ||
      X509_STORE_CTX_set_default(check.get(), "ssl_client") != 1) {
    disbelieve("it can't be checked");
  }
  X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check.get()), security_level);
  if (anchor == Anchor::intermediate) {
    X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_CTX_set_verify_cb(check.get(), excuse_anchor);
  }
  if (X509_verify_cert(check.get()) == 1) return X509_V_OK;
  const int fault = X509_STORE_CTX_get_error(check.get());
  return fault == X509_V_OK ? X509_V_ERR_UNSPECIFIED : fault;
}

}  // namespace

Authorities::Authorities(const std::filesystem::path& ca_file, const std::filesystem::path& crl_file)
    : store_(allocated(X509_STORE_new()), X509_STORE_free) {
  X509_LOOKUP* files = allocated(X509_STORE_add_lookup(store_.get(), X509_LOOKUP_file()));
  ERR_clear_error();
  if (X509_load_cert_file(files, ca_file.c_str(), X509_FILETYPE_PEM) <= 0)
    throw_unusable(ca_file, "certificates");
  if (crl_file.empty()) return;
  if (X509_load_crl_file(files, crl_file.c_str(), X509_FILETYPE_PEM) <= 0)
    throw_unusable(crl_file, "revocation lists");
  X509_STORE_set_flags(store_.get(), X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
}

std::string Authorities::holder_of(const std::vector<std::string>& chain) const {
  if (chain.empty()) disbelieve("none was sent");
  const Chain sent = decode_chain(chain);
  int fault = fault_in(sent, store_.get(), Anchor::root);
  // One may trust an intermediate authority without its root. A root that is there can still revoke it.
  if (fault == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT)
    fault = fault_in(sent, store_.get(), Anchor::intermediate);
  if (fault != X509_V_OK) disbelieve(X509_verify_cert_error_string(fault));
  return common_name_of(sk_X509_value(sent.get(), 0));
}

}  // namespace trias::proxy
