#include "proxy/admin/http.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_prefix.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <limits>
#include <list>
#include <optional>
#include <sstream>
#include <thread>
#include <utility>

#include "crypto/primitives.hpp"
#include "proxy/session/io_thread.hpp"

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

constexpr std::size_t max_connections = 128;
constexpr std::size_t max_connections_from_one_address = 32;
constexpr std::uint32_t max_header_bytes = 16 << 10;
constexpr std::size_t max_answer_bytes = 1 << 30;
constexpr std::size_t read_size = 64 << 10;
constexpr auto time_for_header = 10s;
constexpr auto time_for_body = 60s;
constexpr auto time_for_answer = 1h;  // applying a policy may wait for locks and relabel large tables

bool is_loopback(const asio::ip::address& address) {
  const bool mapped = address.is_v6() && address.to_v6().is_v4_mapped();
  return mapped ? asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback()
                : address.is_loopback();
}

// A blocking stream, plain or TLS, whose operations fail once the time allowed has passed.
class Connection {
 public:
  tcp::socket& socket() { return socket_; }
  bool encrypted() const { return tls_.has_value(); }
  void allow(std::chrono::seconds time) { deadline_ = std::chrono::steady_clock::now() + time; }

  void connect(const tcp::resolver::results_type& addresses) {
    await([&](Done done) {
      asio::async_connect(socket_, addresses,
                          [done](error_code error, const tcp::endpoint&) { done(error); });
    });
  }

  bool peer_starts_tls() {
    constexpr char handshake_record = 0x16;
    char first = 0;
    await(
        [&](Done done) { socket_.async_receive(asio::buffer(&first, 1), tcp::socket::message_peek, done); });
    return first == handshake_record;
  }

  void start_tls(asio::ssl::context& context, asio::ssl::stream_base::handshake_type side,
                 const std::string& server_name = {}) {
    tls_.emplace(socket_, context);
    if (!server_name.empty()) SSL_set_tlsext_host_name(tls_->native_handle(), server_name.c_str());
    await([&](Done done) { tls_->async_handshake(side, done); });
  }

  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    const asio::mutable_buffer buffer = beast::buffers_front(buffers);
    return await(error, [&](Done done) {
      tls_ ? tls_->async_read_some(buffer, done) : socket_.async_read_some(buffer, done);
    });
  }
  // Beast's concept of a stream names this overload, but nothing calls it.
  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers);

  template <bool is_request>
  void send(http::message<is_request, http::string_body> message) {
    message.set(http::field::content_type, "application/json");
    message.keep_alive(false);
    message.prepare_payload();
    std::ostringstream text;
    text << message;
    write(text.view());
  }

  void write(std::string_view text) {
    const asio::const_buffer buffer = asio::buffer(text);
    await([&](Done done) {
      tls_ ? asio::async_write(*tls_, buffer, done) : asio::async_write(socket_, buffer, done);
    });
  }

  // Closing with input unread would reset the connection, and the peer could lose our answer.
  void drain() {
    socket_.shutdown(tcp::socket::shutdown_send);
    std::string ignored(read_size, '\0');
    for (error_code error; !error;) read_some(asio::buffer(ignored), error);
  }

  // From any thread. An answer can still be sent.
  void stop_reading() {
    asio::post(io_, [this] {
      error_code ignored;
      socket_.shutdown(tcp::socket::shutdown_receive, ignored);
    });
  }

 private:
  struct Done {
    std::optional<std::pair<error_code, std::size_t>>* result;
    void operator()(error_code error, std::size_t bytes = 0) const { result->emplace(error, bytes); }
  };

  std::size_t await(error_code& error, const std::function<void(Done)>& start) {
    std::optional<std::pair<error_code, std::size_t>> result;
    start(Done{&result});
    io_.restart();
    io_.run_until(deadline_);
    if (!result) {
      socket_.close(error);
      io_.run();
      result.emplace(asio::error::timed_out, 0);
    }
    error = result->first;
    return result->second;
  }

  void await(const std::function<void(Done)>& start) {
    error_code error;
    await(error, start);
    if (error) throw system_error(error);
  }

  asio::io_context io_{1};
  tcp::socket socket_{io_};
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  std::chrono::steady_clock::time_point deadline_;
};

// A user's name is percent-encoded, since Basic authentication has no other way to carry a colon.
std::string basic_authorization(const HttpCall& call) {
  return "Basic " + crypto::to_base64(urls::encode(call.user, urls::unreserved_chars) + ":" + call.password);
}

void read_authorization(std::string_view header, HttpRequest& request) {
  constexpr std::string_view scheme = "Basic ";
  if (!beast::iequals(header.substr(0, scheme.size()), scheme)) return;
  const std::string pair = crypto::from_base64(header.substr(scheme.size())).value_or("");
  const std::size_t colon = pair.find(':');
  const auto name = urls::make_pct_string_view(std::string_view(pair).substr(0, colon));
  if (colon == std::string::npos || !name) return;
  request.user = name->decode();
  request.password = pair.substr(colon + 1);
}

// The server's side of one connection.
class Exchange {
 public:
  Exchange(Connection& connection, tcp::endpoint peer) : connection_(connection), peer_(std::move(peer)) {
    parser_.header_limit(max_header_bytes);
    parser_.body_limit(std::numeric_limits<std::uint64_t>::max());  // until we know who asks for what
    buffer_.reserve(read_size);
  }

  void run(asio::ssl::context& tls, const HttpServer::Handler& handler) {
    connection_.allow(time_for_header);
    if (connection_.peer_starts_tls()) connection_.start_tls(tls, asio::ssl::stream_base::server);
    error_code error;
    http::read_header(connection_, buffer_, parser_, error);
    send(error ? HttpResponse{Status::bad_request, R"({"error":"the HTTP header is malformed or too long"})"}
               : handler(request()));
    connection_.allow(time_for_header);
    connection_.drain();
  }

 private:
  HttpRequest request() {
    const auto& header = parser_.get();
    HttpRequest request{.method = header.method_string(),
                        .path = header.target(),
                        .client = {peer_.address().to_string(), peer_.port()},
                        .confidential = connection_.encrypted() || is_loopback(peer_.address()),
                        .read_body = [this](std::size_t limit) { return read_body(limit); }};
    read_authorization(header[http::field::authorization], request);
    return request;
  }

  std::string read_body(std::size_t limit) {
    // A page on another site can't send this type, so a browser's saved password is of no use to it.
    if (!parser_.get()[http::field::content_type].starts_with("application/json")) {
      throw ApiError(Status::bad_request, "the body's Content-Type must be application/json");
    }
    const auto too_large = fmt::format("the request is larger than the limit of {} KiB", limit >> 10);
    if (parser_.content_length().value_or(0) > limit) throw ApiError(Status::too_large, too_large);
    parser_.body_limit(limit);
    connection_.allow(time_for_body);
    if (beast::iequals(parser_.get()[http::field::expect], "100-continue")) {
      connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    error_code error;
    http::read(connection_, buffer_, parser_, error);
    if (error == http::error::body_limit) throw ApiError(Status::too_large, too_large);
    if (error) throw ApiError(Status::bad_request, "the body didn't arrive whole: " + error.message());
    return std::move(parser_.get().body());
  }

  void send(const HttpResponse& answer) {
    http::response<http::string_body> response(static_cast<http::status>(answer.status), 11,
                                               answer.body + "\n");
    response.set(http::field::cache_control, "no-store");
    if (answer.status == Status::unauthenticated) {
      response.set(http::field::www_authenticate, R"(Basic realm="Trias", charset="UTF-8")");
    }
    connection_.allow(time_for_body);
    connection_.send(std::move(response));
  }

  Connection& connection_;
  tcp::endpoint peer_;
  beast::flat_buffer buffer_{2 * read_size};
  http::request_parser<http::string_body> parser_;
};

tcp::acceptor listen_on(asio::io_context& io, const Listener& listener) {
  try {
    return {io, tcp::endpoint(asio::ip::make_address(listener.address), listener.port)};
  } catch (const system_error& error) {
    throw std::runtime_error(
        fmt::format("can't listen on {}: {}", listener.display(), error.code().message()));
  }
}

asio::ssl::context server_tls(const std::filesystem::path& certificate,
                              const std::filesystem::path& private_key) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  context.set_password_callback([](std::size_t, auto) { return std::string(); });  // never prompt
  error_code error;
  context.use_certificate_chain_file(certificate, error);
  if (!error) context.use_private_key_file(private_key, asio::ssl::context::pem, error);
  if (!error) return context;
  throw std::runtime_error(fmt::format("can't load the TLS certificate {} with the key {}: {}",
                                       certificate.string(), private_key.string(), error.message()));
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

void connect(Connection& connection, const HttpEndpoint& server) {
  const auto addresses = tcp::resolver(connection.socket().get_executor()).resolve(server.host, server.port);
  for (const auto& address : addresses) {
    if (server.tls || is_loopback(address.endpoint().address())) continue;
    throw std::runtime_error(
        "http:// would send the password in the clear, and is for loopback only: use https://");
  }
  connection.allow(time_for_header);
  connection.connect(addresses);
}

HttpResponse exchange(Connection& connection, const HttpEndpoint& server, const HttpCall& call) {
  http::request<http::string_body> request(http::string_to_verb(call.method), call.path, 11, call.body);
  request.set(http::field::host,
              Listener{server.host, connection.socket().remote_endpoint().port()}.display());
  request.set(http::field::authorization, basic_authorization(call));
  connection.allow(time_for_answer);
  connection.send(std::move(request));
  beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  parser.body_limit(max_answer_bytes);
  http::read(connection, buffer, parser);
  return {static_cast<Status>(parser.get().result_int()), std::move(parser.get().body())};
}

}  // namespace

struct HttpServer::State {
  struct Worker {
    Connection connection;
    tcp::endpoint peer;
    IoThread thread;  // for its deep stack; last, so that it is joined first
  };

  void accept_next() {
    acceptor.async_accept([this](error_code error, tcp::socket socket) {
      try {
        if (error) throw system_error(error);
        admit(std::move(socket));
      } catch (const std::exception&) {
        std::this_thread::sleep_for(10ms);  // out of descriptors or threads: drop this client, and don't spin
      }
      accept_next();
    });
  }

  void admit(tcp::socket socket) {
    workers.remove_if([](const Worker& worker) { return worker.thread.stopped(); });
    const tcp::endpoint peer = socket.remote_endpoint();
    const std::size_t neighbours = std::count_if(workers.begin(), workers.end(), [&](const Worker& other) {
      return other.peer.address() == peer.address();
    });
    if (workers.size() >= max_connections || neighbours >= max_connections_from_one_address) return;
    Worker& worker = workers.emplace_back();
    worker.peer = peer;
    try {
      worker.connection.socket().assign(peer.protocol(), socket.release());
      asio::post(worker.thread, [this, &worker] { serve(worker); });
      worker.thread.start();
    } catch (const std::exception&) {
      workers.pop_back();
      throw;
    }
  }

  void serve(Worker& worker) {
    try {
      Exchange(worker.connection, worker.peer).run(tls, handler);
    } catch (const std::exception&) {
      // The client went away, was too slow or failed the handshake: there is nobody to tell.
    }
    error_code ignored;
    worker.connection.socket().close(ignored);
    worker.thread.stop();
  }

  State(const Listener& listener, asio::ssl::context context, Handler handle)
      : handler(std::move(handle)), tls(std::move(context)), acceptor(listen_on(io, listener)) {}

  Handler handler;
  asio::ssl::context tls;
  asio::io_context io{1};
  tcp::acceptor acceptor;
  std::list<Worker> workers;
  std::thread accepting;
};

HttpServer::HttpServer(const Listener& listener, const std::filesystem::path& certificate,
                       const std::filesystem::path& private_key, Handler handler)
    : state_(std::make_unique<State>(listener, server_tls(certificate, private_key), std::move(handler))) {
  state_->accept_next();
  state_->accepting = std::thread([this] { state_->io.run(); });
}

HttpServer::~HttpServer() {
  state_->io.stop();
  state_->accepting.join();
  for (State::Worker& worker : state_->workers) worker.connection.stop_reading();
}

void check_ports_are_free(const Listener& first, const Listener& second) {
  asio::io_context io;
  const tcp::acceptor held = listen_on(io, first);
  listen_on(io, second);
}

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
    Connection connection;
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
