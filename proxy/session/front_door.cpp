#include "proxy/session/front_door.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <list>
#include <set>
#include <thread>
#include <vector>

#include "proxy/session/handshake.hpp"
#include "proxy/session/io_thread.hpp"
#include "proxy/wire/deadline.hpp"
#include "proxy/wire/sockets.hpp"

namespace trias::proxy {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::system_error;
using Acceptor = asio::basic_socket_acceptor<tcp, wire::Executor>;

constexpr asio::use_awaitable_t<wire::Executor> use_task;

// The thread's loop reports it, and carries on with the other connections.
void rethrow(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

// An accepted descriptor, on its way to the thread that will own it.
class Accepted {
 public:
  explicit Accepted(int descriptor) : descriptor_(descriptor) {}
  Accepted(Accepted&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Accepted() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  wire::Socket adopt(const wire::Executor& executor, const tcp& protocol) {
    wire::Socket socket(executor, protocol, descriptor_);
    descriptor_ = -1;
    return socket;
  }

 private:
  int descriptor_;
};

Peer peer_at(const tcp::endpoint& endpoint) {
  asio::ip::address address = endpoint.address();
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
  }
  return {address.to_string(), endpoint.port(), address.is_loopback()};
}

std::size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

// Raises the limit on open files, and returns how many of the wanted connections fit beside those to the
// engine.
int make_room_for(int connections, int engine_connections) {
  constexpr rlim_t other_files = 128;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) getrlimit(RLIMIT_NOFILE, &files);
  const rlim_t spare = files.rlim_cur - std::min(other_files, files.rlim_cur / 2);
  const rlim_t fitting = spare - std::min<rlim_t>(engine_connections, spare / 2);
  if (std::cmp_greater_equal(fitting, connections)) return connections;
  spdlog::info("the limit of {} open files allows {} connections", files.rlim_cur, fitting);
  return static_cast<int>(fitting);
}

asio::ssl::context tls_context(wire::Identity& identity) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_session_cache_mode(context.native_handle(), SSL_SESS_CACHE_OFF);
  identity.present_on(context.native_handle());
  return context;
}

Acceptor listen_at(const wire::Executor& executor, const tcp::endpoint& endpoint) {
  Acceptor acceptor(executor, endpoint.protocol(), wire::open_stream(endpoint.protocol().family()));
  acceptor.set_option(Acceptor::reuse_address(true));
  acceptor.bind(endpoint);
  acceptor.listen();
  return acceptor;
}

// A name such as localhost may also stand for an IPv6 address that this machine lacks.
std::list<Acceptor> listen_at_each(const wire::Executor& executor, const FrontDoorSettings& settings) {
  asio::ip::basic_resolver<tcp, wire::Executor> resolver(executor);
  const auto found = resolver.resolve(settings.host, std::to_string(settings.port), tcp::resolver::passive);
  std::list<Acceptor> acceptors;
  for (const tcp::endpoint& endpoint : std::set<tcp::endpoint>(found.begin(), found.end())) {
    try {
      acceptors.push_back(listen_at(executor, endpoint));
    } catch (const system_error& error) {
      if (acceptors.empty() || error.code() == asio::error::address_in_use) throw;
    }
  }
  return acceptors;
}

}  // namespace

struct FrontDoor::State {
  State(const FrontDoorSettings& settings, Authenticator& authenticator, Auditor& auditor,
        FrontDoorHandlers given)
      : engine_connections(settings.engine_connections),
        handlers(std::move(given)),
        tls(tls_context(settings.identity)),
        gate{authenticator,
             auditor,
             tls,
             std::chrono::seconds(settings.login_seconds),
             Quota(settings.max_logins),
             Quota(make_room_for(settings.max_connections, settings.engine_connections))},
        workers(usable_cores()) {}

  // In rounds, since a connection that is being destroyed may still post to another thread.
  ~State() {
    doorkeeper.stop_and_join();
    acceptors.clear();
    for (IoThread& worker : workers) worker.stop_and_join();
    for (IoThread& worker : workers) worker.shutdown();
  }

  wire::Task<> accept_from(Acceptor& acceptor) {
    wire::Timer pause(acceptor.get_executor());
    for (bool starved = false;;) {
      co_await acceptor.async_wait(Acceptor::wait_read, use_task);
      const int error = accept_one(acceptor);
      const bool was_starved =
          std::exchange(starved, error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS);
      if (!starved) continue;  // any other error is one connection's own
      if (!was_starved)
        spdlog::warn("cannot take connections for now: {}", std::generic_category().message(error));
      pause.expires_after(std::chrono::milliseconds(100));
      co_await pause.async_wait(use_task);
    }
  }

  // Returns errno, or 0. Asio's own accept would leave the descriptor open across exec.
  int accept_one(Acceptor& acceptor) {
    tcp::endpoint remote;
    auto size = static_cast<socklen_t>(remote.capacity());
    const int descriptor =
        ::accept4(acceptor.native_handle(), remote.data(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) return errno;
    try {
      asio::co_spawn(workers[dealt++ % workers.size()].get_executor(), attend(Accepted(descriptor), remote),
                     rethrow);
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    }
    return 0;
  }

  wire::Task<> attend(Accepted accepted, tcp::endpoint remote) {
    const wire::Executor executor = co_await asio::this_coro::executor;
    wire::Socket socket = accepted.adopt(executor, remote.protocol());
    wire::tune_tcp(socket);
    Peer peer = peer_at(remote);
    Arrival arrival = co_await shake_hands(gate, std::move(socket), std::move(peer));
    if (auto* admitted = std::get_if<Admitted>(&arrival)) {
      wire::Task<> session = handlers.serve(std::move(admitted->visitor));
      co_await std::move(session);
    } else if (const auto* canceller = std::get_if<Canceller>(&arrival)) {
      co_await handlers.cancel(canceller->key);
    }
  }

  const int engine_connections;
  FrontDoorHandlers handlers;
  asio::ssl::context tls;
  Gate gate;
  std::vector<IoThread> workers;
  std::size_t dealt = 0;
  IoThread doorkeeper;  // only accepts, so that a busy worker holds up no other's connections
  std::list<Acceptor> acceptors;
  int port = 0;
};

FrontDoor::FrontDoor(const FrontDoorSettings& settings, Authenticator& authenticator, Auditor& auditor,
                     FrontDoorHandlers handlers)
    : state_(std::make_unique<State>(settings, authenticator, auditor, std::move(handlers))) {
  const wire::Executor executor = state_->doorkeeper.get_executor();
  try {
    state_->acceptors = listen_at_each(executor, settings);
  } catch (const system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot listen on {}:{}: {}", settings.host, settings.port, error.code().message()));
  }
  state_->port = state_->acceptors.front().local_endpoint().port();
  for (Acceptor& acceptor : state_->acceptors)
    asio::co_spawn(executor, state_->accept_from(acceptor), rethrow);
  for (IoThread& worker : state_->workers) worker.start();
  state_->doorkeeper.start();
}

FrontDoor::~FrontDoor() = default;

int FrontDoor::port() const { return state_->port; }

void FrontDoor::set_max_connections(int limit) {
  state_->gate.connections.set_limit(make_room_for(limit, state_->engine_connections));
}

}  // namespace trias::proxy
