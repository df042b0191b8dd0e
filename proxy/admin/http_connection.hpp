// What the HTTP server and client share. Its headers are heavy, so only those two include it.
#pragma once

#include <utility>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_prefix.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <functional>
#include <optional>
#include <sstream>

namespace trias::proxy {

inline bool is_loopback(const boost::asio::ip::address& address) {
  const bool mapped = address.is_v6() && address.to_v6().is_v4_mapped();
  return mapped ? boost::asio::ip::make_address_v4(boost::asio::ip::v4_mapped, address.to_v6()).is_loopback()
                : address.is_loopback();
}

// A blocking stream, plain or TLS, whose operations fail once the time allowed has passed.
class HttpConnection {
 public:
  using tcp = boost::asio::ip::tcp;
  using error_code = boost::system::error_code;

  tcp::socket& socket() { return socket_; }
  bool encrypted() const { return tls_.has_value(); }
  void allow(std::chrono::seconds time) { deadline_ = std::chrono::steady_clock::now() + time; }

  void connect(const tcp::resolver::results_type& addresses) {
    await([&](Done done) {
      boost::asio::async_connect(socket_, addresses,
                                 [done](error_code error, const tcp::endpoint&) { done(error); });
    });
  }

  bool peer_starts_tls() {
    constexpr char handshake_record = 0x16;
    char first = 0;
    await([&](Done done) {
      socket_.async_receive(boost::asio::buffer(&first, 1), tcp::socket::message_peek, done);
    });
    return first == handshake_record;
  }

  void start_tls(boost::asio::ssl::context& context, boost::asio::ssl::stream_base::handshake_type side,
                 const std::string& server_name = {}) {
    tls_.emplace(socket_, context);
    if (!server_name.empty()) SSL_set_tlsext_host_name(tls_->native_handle(), server_name.c_str());
    await([&](Done done) { tls_->async_handshake(side, done); });
  }

  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    const boost::asio::mutable_buffer buffer = boost::beast::buffers_front(buffers);
    return await(error, [&](Done done) {
      tls_ ? tls_->async_read_some(buffer, done) : socket_.async_read_some(buffer, done);
    });
  }
  // Beast's concept of a stream names this overload, but nothing calls it.
  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers);

  template <bool is_request>
  void send(boost::beast::http::message<is_request, boost::beast::http::string_body> message,
            std::string_view content_type = "application/json") {
    message.set(boost::beast::http::field::content_type, content_type);
    message.keep_alive(false);
    message.prepare_payload();
    std::ostringstream text;
    text << message;
    write(text.view());
  }

  void write(std::string_view text) {
    const boost::asio::const_buffer buffer = boost::asio::buffer(text);
    await([&](Done done) {
      tls_ ? boost::asio::async_write(*tls_, buffer, done) : boost::asio::async_write(socket_, buffer, done);
    });
  }

  // Closing with input unread would reset the connection, and the peer could lose our answer.
  void drain() {
    socket_.shutdown(tcp::socket::shutdown_send);
    std::string ignored(64 << 10, '\0');
    for (error_code error; !error;) read_some(boost::asio::buffer(ignored), error);
  }

  // From any thread. An answer can still be sent, unless it is one that may have no end.
  void stop_reading() {
    boost::asio::post(io_, [this] {
      error_code ignored;
      is_stopping_ = true;
      socket_.shutdown(is_streaming_ ? tcp::socket::shutdown_both : tcp::socket::shutdown_receive, ignored);
    });
  }

  // False if it is too late for that.
  bool start_streaming() { return is_streaming_ = !is_stopping_; }
  bool is_streaming() const { return is_streaming_; }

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
      result.emplace(boost::asio::error::timed_out, 0);
    }
    error = result->first;
    return result->second;
  }

  void await(const std::function<void(Done)>& start) {
    error_code error;
    await(error, start);
    if (error) throw boost::system::system_error(error);
  }

  boost::asio::io_context io_{1};
  tcp::socket socket_{io_};
  std::optional<boost::asio::ssl::stream<tcp::socket&>> tls_;
  std::chrono::steady_clock::time_point deadline_;
  bool is_streaming_ = false;
  bool is_stopping_ = false;
};

}  // namespace trias::proxy
