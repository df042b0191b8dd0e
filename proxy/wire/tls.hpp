// TLS straight on a socket, never waiting. Asio's ssl::stream would hold four 17 KiB buffers for each idle
// connection; this holds none.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/wire/channel.hpp"

struct ssl_st;

namespace trias::wire {

// What one attempt at I/O came to.
struct Transfer {
  std::size_t count = 0;
  std::optional<Socket::wait_type> blocked_on;  // try again once the socket is ready for this
};

// Failures throw boost::system::system_error. The socket must outlive it.
class Tls {
 public:
  Tls(boost::asio::ssl::context& context, Socket& socket);

  void act_as_server(bool asks_for_certificate);
  void act_as_client(const std::string& host);
  Transfer shake_hands();

  Transfer read(char* place, std::size_t room);
  Transfer write(std::string_view bytes);
  // Whether bytes have left the socket that read() has not yet returned.
  bool holds_input() const;
  std::string binding() const;
  std::vector<std::string> peer_certificates() const;
  void say_goodbye();

 private:
  Transfer outcome(int result, std::size_t count);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  bool failed_ = false;
};

}  // namespace trias::wire
