#include "proxy/engine/dial.hpp"

#include <fmt/format.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <vector>

#include "proxy/wire/deadline.hpp"
#include "proxy/wire/sockets.hpp"
#include "proxy/wire/startup.hpp"

namespace trias::proxy {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Endpoint = wire::Socket::endpoint_type;

constexpr asio::use_awaitable_t<wire::Executor> use_task;

bool is_local(const EngineHost& host) { return host.name.starts_with('/'); }

wire::Task<std::vector<Endpoint>> endpoints_of(const EngineHost& host) {
  std::vector<Endpoint> endpoints;
  error_code not_an_address;
  const auto address = asio::ip::make_address(host.name, not_an_address);
  if (is_local(host)) {
    endpoints.emplace_back(
        asio::local::stream_protocol::endpoint(fmt::format("{}/.s.PGSQL.{}", host.name, host.port)));
  } else if (!not_an_address) {
    endpoints.emplace_back(asio::ip::tcp::endpoint(address, host.port));
  } else {
    asio::ip::basic_resolver<asio::ip::tcp, wire::Executor> resolver(co_await asio::this_coro::executor);
    const std::string port = std::to_string(host.port);
    const auto found = co_await resolver.async_resolve(host.name, port, use_task);
    for (const auto& entry : found) endpoints.emplace_back(entry.endpoint());
  }
  co_return endpoints;
}

// A Unix socket with a full backlog turns callers away where TCP would keep them waiting, and Asio 1.81's
// async_connect reports that as success.
wire::Task<error_code> connect_locally(wire::Socket& socket, const Endpoint& endpoint) {
  wire::Timer pause(socket.get_executor());
  while (::connect(socket.native_handle(), endpoint.data(), endpoint.size()) != 0) {
    if (errno != EAGAIN) co_return error_code(errno, boost::system::system_category());
    pause.expires_after(std::chrono::milliseconds(10));
    co_await pause.async_wait(use_task);
  }
  co_return error_code();
}

wire::Task<error_code> connect(wire::Socket& socket, const Endpoint& endpoint) {
  error_code error;
  const std::function<void()> give_up = [&] { socket.close(error); };
  const wire::Deadline deadline(socket.get_executor(), engine_connect_limit, give_up);
  socket.assign(endpoint.protocol(), wire::open_stream(endpoint.protocol().family()));
  if (endpoint.protocol().family() == AF_UNIX) {
    error = co_await connect_locally(socket, endpoint);
  } else {
    auto noting_error = asio::redirect_error(use_task, error);
    co_await socket.async_connect(endpoint, noting_error);
  }
  co_return deadline.passed() ? asio::error::timed_out : error;
}

// The file of certificates to trust, or nothing if any certificate will do.
std::string trusted_roots(const EngineAddress& engine) {
  const char* home = std::getenv("HOME");
  std::string file = engine.sslrootcert;
  if (file.empty()) file = fmt::format("{}/.postgresql/root.crt", home == nullptr ? "" : home);
  std::error_code unreadable;
  if (std::filesystem::exists(file, unreadable)) return file;
  if (engine.sslmode.starts_with("verify"))
    throw std::runtime_error(fmt::format("the root certificate {} does not exist", file));
  return {};
}

// Kept, since reading a bundle of certificates takes longer than a login.
asio::ssl::context& tls_context(const std::string& roots) {
  thread_local std::map<std::string, asio::ssl::context> contexts;
  if (const auto found = contexts.find(roots); found != contexts.end()) return found->second;
  asio::ssl::context context(asio::ssl::context::tls_client);
  if (!roots.empty()) {
    context.load_verify_file(roots);
    context.set_verify_mode(asio::ssl::verify_peer);
  }
  return contexts.emplace(roots, std::move(context)).first->second;
}

wire::Task<> negotiate_tls(wire::Channel& channel, const EngineAddress& engine, const EngineHost& host) {
  wire::Writer(channel.output(), 0).int32(wire::tls_request);
  co_await channel.flush();
  co_await channel.receive();
  const char answer = channel.received().front();
  channel.consume(1);
  if (answer == 'N' && engine.sslmode == "prefer") co_return;
  if (answer != 'S')
    throw std::runtime_error(fmt::format("it declined TLS, and sslmode is {}", engine.sslmode));

  // Without roots nothing is checked, and the name only tells the server which certificate to show.
  const std::string roots = trusted_roots(engine);
  const std::string name = roots.empty() || engine.sslmode == "verify-full" ? host.name : "";
  co_await channel.connect_tls(tls_context(roots), name);
}

}  // namespace

wire::Task<std::unique_ptr<wire::Channel>> dial(const EngineAddress& engine, Turn turn) {
  const EngineHost host = engine.host_at(turn);
  const wire::Executor executor = co_await asio::this_coro::executor;
  const std::vector<Endpoint> endpoints = co_await endpoints_of(host);
  error_code error = asio::error::host_not_found;
  for (const Endpoint& endpoint : endpoints) {
    wire::Socket socket(executor);
    error = co_await connect(socket, endpoint);
    if (error) continue;
    if (!is_local(host)) wire::tune_tcp(socket);
    auto channel = std::make_unique<wire::Channel>(std::move(socket));
    if (!is_local(host) && engine.sslmode != "disable") {
      const std::function<void()> give_up = [&] { channel->close(); };
      const wire::Deadline deadline(executor, engine_connect_limit, give_up);
      co_await negotiate_tls(*channel, engine, host);
    }
    co_return channel;
  }
  throw boost::system::system_error(error);
}

}  // namespace trias::proxy
