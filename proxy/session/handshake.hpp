// Takes one new connection through TLS and login.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <variant>

#include "proxy/login/vouching.hpp"
#include "proxy/session/front_door.hpp"

namespace trias::proxy {

// A limit on how many of something there may be at once, across threads.
class Quota {
  struct GiveBack {
    void operator()(Quota* quota) const { ++quota->left_; }
  };

 public:
  using Ticket = std::unique_ptr<Quota, GiveBack>;

  explicit Quota(int limit) : limit_(limit), left_(limit) {}
  int limit() const { return limit_; }
  // Tickets that are out stay good.
  void set_limit(int limit) { left_ += limit - limit_.exchange(limit); }
  // Null if none is left.
  Ticket take();

 private:
  std::atomic<int> limit_;
  std::atomic<int> left_;
};

// What all handshakes share.
struct Gate {
  Authenticator& authenticator;
  Auditor& auditor;
  boost::asio::ssl::context& tls;
  std::chrono::milliseconds login_limit;
  Quota logins;
  Quota connections;
  Vouching vouching;
};

struct Peer {
  std::string address;
  int port = 0;
  bool loopback = false;
};

struct Admitted {
  Visitor visitor;
  Quota::Ticket ticket;  // to be held while the connection lasts
};

struct Canceller {
  CancelKey key;
  std::unique_ptr<wire::Channel> channel;  // its closing tells the client that the request was passed on
  Quota::Ticket ticket;
};

// Nothing if the client left, or was refused and told why.
using Arrival = std::variant<std::monostate, Admitted, Canceller>;

wire::Task<Arrival> shake_hands(Gate& gate, wire::Socket socket, Peer peer);

}  // namespace trias::proxy
