#include "proxy/admin/http_connection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/url/decode_view.hpp>
#include <boost/url/pct_string_view.hpp>
#include <limits>
#include <list>
#include <thread>

#include "crypto/primitives.hpp"
#include "proxy/admin/http.hpp"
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
constexpr std::size_t request_read_size = 64 << 10;
constexpr auto time_for_header = 10s;
constexpr auto time_for_body = 60s;
constexpr auto time_for_reader = 1h;  // of a long answer, who may be paging through it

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
  Exchange(HttpConnection& connection, tcp::endpoint peer) : connection_(connection), peer_(std::move(peer)) {
    parser_.header_limit(max_header_bytes);
    parser_.body_limit(std::numeric_limits<std::uint64_t>::max());  // until we know who asks for what
    buffer_.reserve(request_read_size);
  }

  void run(asio::ssl::context& tls, const HttpServer::Handler& handler) {
    connection_.socket().set_option(tcp::no_delay(true));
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
                        .read_body = [this](std::size_t limit) { return read_body(limit); },
                        .send_ahead = [this](std::string_view lines) { send_ahead(lines); }};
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

  void send_ahead(std::string_view lines) {
    try {
      connection_.allow(time_for_reader);
      if (!connection_.is_streaming()) {
        if (!connection_.start_streaming()) throw ApiError(Status::unavailable, "the server is stopping");
        http::response<http::empty_body> response(http::status::ok, 11);
        response.set(http::field::content_type, "application/x-ndjson");
        response.set(http::field::cache_control, "no-store");
        response.keep_alive(false);
        response.chunked(true);
        connection_.write((std::ostringstream() << response.base()).view());
      }
      if (!lines.empty()) connection_.write(beast::buffers_to_string(http::make_chunk(asio::buffer(lines))));
    } catch (const system_error&) {
      throw ApiError(Status::unavailable, "the connection ended before the answer did");
    }
  }

  void send(const HttpResponse& answer) {
    if (connection_.is_streaming()) {
      send_ahead(answer.body + "\n");
      return connection_.write(beast::buffers_to_string(http::make_chunk_last()));
    }
    http::response<http::string_body> response(static_cast<http::status>(answer.status), 11,
                                               answer.body + "\n");
    response.set(http::field::cache_control, "no-store");
    if (answer.status == Status::unauthenticated) {
      response.set(http::field::www_authenticate, R"(Basic realm="Trias", charset="UTF-8")");
    }
    connection_.allow(time_for_body);
    connection_.send(std::move(response), answer.content_type);
  }

  HttpConnection& connection_;
  tcp::endpoint peer_;
  beast::flat_buffer buffer_{2 * request_read_size};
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

}  // namespace

struct HttpServer::State {
  struct Worker {
    HttpConnection connection;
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

  State(const Listener& listener, wire::Identity& identity, Handler handle)
      : handler(std::move(handle)), acceptor(listen_on(io, listener)) {
    identity.present_on(tls.native_handle());
  }

  Handler handler;
  asio::ssl::context tls{asio::ssl::context::tls_server};
  asio::io_context io{1};
  tcp::acceptor acceptor;
  std::list<Worker> workers;
  std::thread accepting;
};

HttpServer::HttpServer(const Listener& listener, wire::Identity& identity, Handler handler)
    : state_(std::make_unique<State>(listener, identity, std::move(handler))) {
  state_->accept_next();
  state_->accepting = std::thread([this] { state_->io.run(); });
}

HttpServer::~HttpServer() {
  state_->io.stop();
  state_->accepting.join();
  try {
    for (State::Worker& worker : state_->workers) worker.connection.stop_reading();
  } catch (...) {
    // Out of memory: idle clients are then dropped when their time is up.
  }
}

void check_ports_are_free(const Listener& first, const Listener& second) {
  asio::io_context io;
  const tcp::acceptor held = listen_on(io, first);
  listen_on(io, second);
}

}  // namespace trias::proxy
