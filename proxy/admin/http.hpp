// HTTP/1.1 for the admin API, server and client: one exchange a connection, with JSON bodies.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "proxy/admin/error.hpp"
#include "proxy/control/settings.hpp"
#include "proxy/wire/identity.hpp"

namespace trias::proxy {

struct HttpRequest {
  std::string method;
  std::string path;
  Listener client;
  bool confidential = false;  // came over TLS, or from loopback
  std::string user;           // both empty without Basic authentication
  std::string password;
  // The body is read only on demand, so a stranger can't make us hold one. Throws ApiError.
  std::function<std::string(std::size_t limit)> read_body;
  // Sends lines ahead of the answer, whose body then becomes the last line. The status is 200 from then on.
  // Throws ApiError once the client has gone, or the server is stopping.
  std::function<void(std::string_view lines)> send_ahead;
};

struct HttpResponse {
  Status status = Status::ok;
  std::string body;
  std::string_view content_type = "application/json";
};

// Takes TLS and plain HTTP on one port.
class HttpServer {
 public:
  // Runs on a thread of its own for each request, with a stack deep enough to parse any SQL.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  HttpServer(const Listener& listener, wire::Identity& identity, Handler handler);
  // Waits for the handlers that are running.
  ~HttpServer();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Throws std::runtime_error naming the first address that can't be listened on beside the other.
void check_ports_are_free(const Listener& first, const Listener& second);

struct HttpEndpoint {
  // Takes https://HOST[:PORT], or http://HOST[:PORT] for loopback.
  static HttpEndpoint from_url(const std::string& url);

  std::string host;
  std::string port;
  bool tls = true;
  std::filesystem::path trusted;  // certificates to trust in place of the system's
  bool pinned = false;            // `trusted` is the server's own certificate, so its names don't matter
};

struct HttpCall {
  std::string method;
  std::string path;
  std::string user;
  std::string password;
  std::string body;
  // If it is set, it is given the answer's body as it arrives, and removes what it has used.
  std::function<void(std::string& arrived)> consume;
};

HttpResponse send_call(const HttpEndpoint& server, const HttpCall& call);

}  // namespace trias::proxy
