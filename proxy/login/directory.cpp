#include "proxy/login/directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <ldap.h>

#include <boost/algorithm/string/replace.hpp>
#include <mutex>

#include "storage/supervisor/descriptor.hpp"

namespace trias::proxy {
namespace {

constexpr timeval patience{.tv_sec = 5};  // for each step: connecting, TLS, and the answer

void check_step(int code, std::string_view step) {
  if (code != LDAP_SUCCESS) throw std::runtime_error(fmt::format("{}: {}", step, ldap_err2string(code)));
}

berval as_berval(std::string_view text) { return {text.size(), const_cast<char*>(text.data())}; }

// As RFC 4514 has it, so that a name stays one value of one attribute.
std::string escaped_for_dn(std::string_view name) {
  LDAPAVA pair{.la_attr = as_berval("cn"), .la_value = as_berval(name), .la_flags = LDAP_AVA_STRING};
  LDAPAVA* pairs[] = {&pair, nullptr};
  char* written = nullptr;
  check_step(ldap_rdn2str(pairs, &written, LDAP_DN_FORMAT_LDAPV3 | LDAP_DN_PRETTY), "escaping the name");
  const std::unique_ptr<char, decltype(&ldap_memfree)> owned(written, ldap_memfree);
  return written + std::string_view("cn=").size();
}

// Failures throw std::runtime_error.
class DirectoryConnection {
 public:
  DirectoryConnection(const DirectoryServer& server, const std::filesystem::path& ca_file) {
    prepare(server, ca_file);
    check_step(ldap_connect(handle_.get()), "connecting");
    // libldap heeds its time limit in a TLS handshake only in this mode. Otherwise it spins for ever.
    int descriptor = -1;
    check_step(ldap_get_option(handle_.get(), LDAP_OPT_DESC, &descriptor), "connecting");
    storage::checked(fcntl(descriptor, F_SETFL, O_NONBLOCK), "connecting");
    set(LDAP_OPT_CONNECT_ASYNC, LDAP_OPT_ON);
    check_step(server.starts_plain ? ldap_start_tls_s(handle_.get(), nullptr, nullptr)
                                   : ldap_install_tls(handle_.get()),
               "starting TLS and verifying its certificate");
  }

  // Returns the directory's verdict.
  int bind(const std::string& name, std::string_view password) {
    berval secret = as_berval(password);
    const int code =
        ldap_sasl_bind_s(handle_.get(), name.c_str(), LDAP_SASL_SIMPLE, &secret, nullptr, nullptr, nullptr);
    if (LDAP_API_ERROR(code) || code == LDAP_BUSY || code == LDAP_UNAVAILABLE) check_step(code, "binding");
    return code;
  }

 private:
  struct Unbind {
    void operator()(LDAP* handle) const { ldap_unbind_ext(handle, nullptr, nullptr); }
  };

  void set(int option, const void* value) {
    if (ldap_set_option(handle_.get(), option, value) != LDAP_OPT_SUCCESS)
      throw std::runtime_error(fmt::format("libldap refused its option {:#x}", option));
  }

  // Each option that matters is set, so that the host's ldap.conf and environment can't weaken the check.
  void prepare(const DirectoryServer& server, const std::filesystem::path& ca_file) {
    static std::mutex first_use;  // libldap sets itself and its TLS library up without a lock
    const std::lock_guard lock(first_use);
    LDAP* made = nullptr;
    check_step(ldap_initialize(&made, ("ldap://" + server.address).c_str()), "reading the address");
    handle_.reset(made);
    constexpr int version = LDAP_VERSION3;
    constexpr int demand = LDAP_OPT_X_TLS_HARD;
    constexpr int names_before_common_name = LDAP_OPT_X_TLS_TRY;
    constexpr int as_client = 0;
    set(LDAP_OPT_PROTOCOL_VERSION, &version);
    set(LDAP_OPT_REFERRALS, LDAP_OPT_OFF);
    set(LDAP_OPT_RESTART, LDAP_OPT_ON);
    set(LDAP_OPT_NETWORK_TIMEOUT, &patience);
    set(LDAP_OPT_TIMEOUT, &patience);
    set(LDAP_OPT_X_TLS_REQUIRE_CERT, &demand);
    set(LDAP_OPT_X_TLS_REQUIRE_SAN, &names_before_common_name);
    // Debian's libldap uses GnuTLS, and with that it ignores LDAP_OPT_X_TLS_PROTOCOL_MIN.
    set(LDAP_OPT_X_TLS_CIPHER_SUITE, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1");
    set(LDAP_OPT_X_TLS_CACERTDIR, nullptr);
    set(LDAP_OPT_X_TLS_CACERTFILE, ca_file.c_str());
    if (ldap_set_option(handle_.get(), LDAP_OPT_X_TLS_NEWCTX, &as_client) != LDAP_OPT_SUCCESS)
      throw std::runtime_error("can't set TLS up with " + ca_file.native());
  }

  std::unique_ptr<LDAP, Unbind> handle_;
};

}  // namespace

std::optional<std::string> directory_objection(const LoginSource& source, const std::string& account,
                                               std::string_view password,
                                               std::chrono::steady_clock::time_point deadline) {
  // A directory may take it for an anonymous bind, which succeeds (RFC 4513, 5.1.2).
  if (password.empty()) return "the password is empty";
  if (source.is_doubtful_to_directory(account)) return "logins.yaml must list this name under names";
  const std::string name = boost::replace_all_copy(source.bind_as, LoginSource::placeholder,
                                                   escaped_for_dn(source.name_of(account)));
  std::vector<std::string> faults;
  for (const DirectoryServer& server : source.servers) {
    try {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no time was left to ask it");
      const int code = DirectoryConnection(server, source.ca_file).bind(name, password);
      if (code == LDAP_SUCCESS) return std::nullopt;
      return fmt::format("the directory answered: {}", ldap_err2string(code));
    } catch (const std::runtime_error& error) {
      faults.push_back(fmt::format("{}: {}", server.url, error.what()));
    }
  }
  throw std::runtime_error(fmt::format("{}", fmt::join(faults, "; ")));
}

}  // namespace trias::proxy
