#include "proxy/wire/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <boost/asio/ip/address.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/error.hpp>

namespace trias::wire {
namespace {

namespace asio = boost::asio;
using boost::system::system_error;

int descriptor_of(BIO* bio) { return static_cast<Socket*>(BIO_get_data(bio))->native_handle(); }

int receive_from_socket(BIO* bio, char* place, int room) {
  BIO_clear_retry_flags(bio);
  const ssize_t count = ::recv(descriptor_of(bio), place, room, MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) BIO_set_retry_read(bio);
  return static_cast<int>(count);
}

int send_to_socket(BIO* bio, const char* bytes, int size) {
  BIO_clear_retry_flags(bio);
  const ssize_t count = ::send(descriptor_of(bio), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
  return static_cast<int>(count);
}

// OpenSSL's own socket BIO would raise SIGPIPE, and keep using a descriptor after the socket has closed it.
const BIO_METHOD* socket_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "trias socket");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read(made, receive_from_socket);
    BIO_meth_set_write(made, send_to_socket);
    BIO_meth_set_ctrl(made,
                      [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

[[noreturn]] void throw_library_error() {
  const auto code = static_cast<int>(ERR_get_error());
  ERR_clear_error();
  throw system_error(code, asio::error::get_ssl_category());
}

std::string der_of(const X509* certificate) {
  std::string der(std::max(i2d_X509(certificate, nullptr), 0), '\0');
  auto* place = reinterpret_cast<unsigned char*>(der.data());
  if (der.empty() || i2d_X509(certificate, &place) < 0) throw_library_error();
  return der;
}

void clear_errors() {
  ERR_clear_error();
  errno = 0;
}

}  // namespace

Tls::Tls(asio::ssl::context& context, Socket& socket) : ssl_(SSL_new(context.native_handle()), SSL_free) {
  BIO* bio = ssl_ ? BIO_new(socket_method()) : nullptr;
  if (bio == nullptr) throw_library_error();
  BIO_set_data(bio, &socket);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  SSL_set_min_proto_version(ssl_.get(), TLS1_2_VERSION);
  SSL_set_options(ssl_.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET);
  SSL_set_num_tickets(ssl_.get(), 0);  // PostgreSQL's clients never resume a session
  SSL_set_mode(ssl_.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_set_read_ahead(ssl_.get(), 1);  // a record's header and body in one recv
}

// Which authority must have signed is known only once the client has named its account. So any chain passes
// here, though the client must still prove that it has the key.
void Tls::act_as_server(bool asks_for_certificate) {
  SSL_set_accept_state(ssl_.get());
  if (asks_for_certificate)
    SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
}

void Tls::act_as_client(const std::string& host) {
  SSL_set_connect_state(ssl_.get());
  if (host.empty()) return;
  if (SSL_set1_host(ssl_.get(), host.c_str()) != 1) throw_library_error();
  boost::system::error_code not_an_address;
  asio::ip::make_address(host, not_an_address);
  if (not_an_address && SSL_set_tlsext_host_name(ssl_.get(), host.c_str()) != 1) throw_library_error();
}

Transfer Tls::shake_hands() {
  clear_errors();
  return outcome(SSL_do_handshake(ssl_.get()), 0);
}

Transfer Tls::read(char* place, std::size_t room) {
  clear_errors();
  std::size_t count = 0;
  const int result = SSL_read_ex(ssl_.get(), place, room, &count);
  return outcome(result, count);
}

Transfer Tls::write(std::string_view bytes) {
  clear_errors();
  std::size_t count = 0;
  const int result = SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count);
  return outcome(result, count);
}

bool Tls::holds_input() const { return SSL_has_pending(ssl_.get()) == 1; }

std::string Tls::binding() const {
  X509* certificate = SSL_is_server(ssl_.get()) == 1 ? SSL_get_certificate(ssl_.get())
                                                     : SSL_get0_peer_certificate(ssl_.get());
  int algorithm = NID_undef;
  if (certificate == nullptr ||
      X509_get_signature_info(certificate, &algorithm, nullptr, nullptr, nullptr) != 1) {
    return {};
  }
  const EVP_MD* digest =
      algorithm == NID_md5 || algorithm == NID_sha1 ? EVP_sha256() : EVP_get_digestbynid(algorithm);
  if (digest == nullptr) return {};  // an Ed25519 signature names no hash
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (X509_digest(certificate, digest, hash, &size) != 1) throw_library_error();
  return {hash, hash + size};
}

std::vector<std::string> Tls::peer_certificates() const {
  const X509* own = SSL_get0_peer_certificate(ssl_.get());
  if (own == nullptr) return {};
  std::vector<std::string> chain{der_of(own)};
  const STACK_OF(X509)* others = SSL_get_peer_cert_chain(ssl_.get());
  for (int i = 0; i < sk_X509_num(others); ++i) chain.push_back(der_of(sk_X509_value(others, i)));
  return chain;
}

void Tls::say_goodbye() {
  if (!failed_ && SSL_is_init_finished(ssl_.get()) == 1) SSL_shutdown(ssl_.get());
  ERR_clear_error();
}

Transfer Tls::outcome(int result, std::size_t count) {
  if (result == 1) return {count};
  const int system_code = errno;
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return {0, Socket::wait_read};
  if (error == SSL_ERROR_WANT_WRITE) return {0, Socket::wait_write};
  failed_ = error != SSL_ERROR_ZERO_RETURN;
  if (error == SSL_ERROR_SSL) throw_library_error();
  if (failed_ && system_code != 0) throw system_error(system_code, boost::system::system_category());
  throw system_error(asio::error::eof);
}

}  // namespace trias::wire
