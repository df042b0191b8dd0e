#include "proxy/wire/sockets.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace trias::wire {
namespace {

int checked(int result) {
  if (result < 0) throw boost::system::system_error(errno, boost::system::system_category());
  return result;
}

void set_option(Socket& socket, int level, int option, int value) {
  checked(::setsockopt(socket.native_handle(), level, option, &value, sizeof value));
}

}  // namespace

int open_stream(int family) {
  return checked(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void tune_tcp(Socket& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

}  // namespace trias::wire
