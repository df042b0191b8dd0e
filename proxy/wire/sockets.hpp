// Sockets as Trias wants them: closed on exec, since it starts the engine, and with TCP tuned alike.
#pragma once

#include "proxy/wire/channel.hpp"

namespace trias::wire {

// A new non-blocking stream socket's descriptor. Throws boost::system::system_error.
int open_stream(int family);

// Sends small messages at once, and notices within two minutes that a silent peer has vanished.
void tune_tcp(Socket& socket);

}  // namespace trias::wire
