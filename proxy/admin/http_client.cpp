#include "proxy/admin/http_connection.hpp"

#include <fmt/format.h>

#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "crypto/primitives.hpp"
#include "proxy/admin/http.hpp"

namespace trias::proxy {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
namespace urls = boost::urls;
using asio::ip::tcp;
using boost::system::error_code;
using boost::system::system_error;
using namespace std::chrono_literals;

constexpr std::size_t max_answer_bytes = 1 << 30;
constexpr std::size_t read_size = 64 << 10;
constexpr auto time_to_connect = 10s;
constexpr auto time_for_answer = 1h;  // applying a policy may wait for locks and relabel large tables

// A user's name is percent-encoded, since Basic authentication has no other way to carry a colon.
std::string basic_authorization(const HttpCall& call) {
  return "Basic " + crypto::to_base64(urls::encode(call.user, urls::unreserved_chars) + ":" + call.password);
}

asio::ssl::context client_tls(const HttpEndpoint& server) {
  asio::ssl::context context(asio::ssl::context::tls_client);
  context.set_verify_mode(asio::ssl::verify_peer);
  error_code error;
  if (server.trusted.empty()) {
    context.set_default_verify_paths();
  } else if (context.load_verify_file(server.trusted, error); error) {
    throw std::runtime_error("can't read a PEM certificate from " + server.trusted.string());
  }
  if (server.pinned) {
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.native_handle()), X509_V_FLAG_PARTIAL_CHAIN);
  } else {
    context.set_verify_callback(asio::ssl::host_name_verification(server.host));
  }
  return context;
}

void connect(HttpConnection& connection, const HttpEndpoint& server) {
  const auto addresses = tcp::resolver(connection.socket().get_executor()).resolve(server.host, server.port);
  for (const auto& address : addresses) {
    if (server.tls || is_loopback(address.endpoint().address())) continue;
    throw std::runtime_error(
        "http:// would send the password in the clear, and is for loopback only: use https://");
  }
  connection.allow(time_to_connect);
  connection.connect(addresses);
  connection.socket().set_option(tcp::no_delay(true));
}

HttpResponse exchange(HttpConnection& connection, const HttpEndpoint& server, const HttpCall& call) {
  http::request<http::string_body> request(http::string_to_verb(call.method), call.path, 11, call.body);
  request.set(http::field::host,
              Listener{server.host, connection.socket().remote_endpoint().port()}.display());
  request.set(http::field::authorization, basic_authorization(call));
  connection.allow(time_for_answer);
  connection.send(std::move(request));
  beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  parser.body_limit(call.consume ? UINT64_MAX : max_answer_bytes);
  buffer.reserve(read_size);
  while (!parser.is_done()) {
    http::read_some(connection, buffer, parser);
    if (!call.consume) continue;
    call.consume(parser.get().body());
    connection.allow(time_for_answer);
  }
  return {static_cast<Status>(parser.get().result_int()), std::move(parser.get().body())};
}

}  // namespace

HttpEndpoint HttpEndpoint::from_url(const std::string& url) {
  const auto parts = urls::parse_absolute_uri(url);
  const bool tls = parts && parts->scheme_id() == urls::scheme::https;
  if (!parts || (!tls && parts->scheme_id() != urls::scheme::http) || parts->host().empty() ||
      parts->has_userinfo() || !parts->segments().empty() || parts->has_query()) {
    throw std::runtime_error("a server's URL looks like https://HOST:6580");
  }
  return {
      .host = parts->host_address(), .port = parts->has_port() ? parts->port() : parts->scheme(), .tls = tls};
}

HttpResponse send_call(const HttpEndpoint& server, const HttpCall& call) {
  try {
    std::optional<asio::ssl::context> tls;
    if (server.tls) tls = client_tls(server);
    HttpConnection connection;
    connect(connection, server);
    if (tls) connection.start_tls(*tls, asio::ssl::stream_base::client, server.host);
    return exchange(connection, server, call);
  } catch (const system_error& error) {
    const bool distrusted = error.code().category() == asio::error::get_ssl_category();
    throw std::runtime_error(fmt::format("no answer from the admin API at {} port {}: {}; {}", server.host,
                                         server.port, error.code().message(),
                                         distrusted
                                             ? "does --ca-file name its certificate, and that its host?"
                                             : "is `trias serve` running?"));
  }
}

}  // namespace trias::proxy
