// A buffered connection, plain or TLS, over TCP or a Unix socket.
#pragma once

#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/wire/message.hpp"

namespace boost::asio::ssl {
class context;
}

namespace trias::wire {

// Each thread runs its own io_context, so a concrete executor spares the cost of a polymorphic one.
using Executor = boost::asio::io_context::executor_type;
template <typename T = void>
using Task = boost::asio::awaitable<T, Executor>;
using Socket = boost::asio::basic_stream_socket<boost::asio::generic::stream_protocol, Executor>;

class Tls;
struct Transfer;

// One coroutine may read while another writes, on the same thread. I/O failures, the end of the stream
// included, throw boost::system::system_error.
class Channel {
 public:
  explicit Channel(Socket socket);
  ~Channel();

  // Bytes that have arrived and are not yet consumed. Views stay valid until the next receive().
  std::string_view received() const { return {input_.get() + begin_, end_ - begin_}; }
  void consume(std::size_t count) { begin_ += count; }
  // The next message, consumed, if all of it has arrived. Throws ProtocolError as soon as its header
  // shows more than `limit` bytes.
  std::optional<Message> take_message(std::size_t limit);

  // Waits for more bytes. The buffer starts small, grows with what really arrives, and shrinks when idle.
  Task<> receive();
  Task<Message> read_message(std::size_t limit);

  // Append here, then flush. Nothing may be appended while a flush is under way.
  std::string& output() { return output_; }
  Task<> flush();

  Task<> accept_tls(boost::asio::ssl::context& context, bool asks_for_certificate);
  // An empty `host` skips the check of the certificate's name.
  Task<> connect_tls(boost::asio::ssl::context& context, std::string host);
  bool encrypted() const { return tls_ != nullptr; }
  // The hash of the server's certificate (RFC 5929, tls-server-end-point). Empty if there is none.
  std::string binding() const;
  // What the client sent, as DER, its own first. It has that one's key; nothing else has been verified.
  std::vector<std::string> peer_certificates() const;

  // Moves an idle channel to another thread: the first is called on the old one, the second on the new.
  void detach();
  void attach(const Executor& executor);

  // Fails every pending and later operation.
  void close();
  // Sends as much of `last_words` as fits without waiting, then closes.
  void close_with(std::string_view last_words);
  Executor executor() { return socket_.get_executor(); }

 private:
  void make_room();
  void note_arrival(std::size_t count);
  Transfer send_some(std::string_view bytes);
  Task<> shake_hands();

  Socket socket_;
  int detached_ = -1;  // the descriptor, while no thread has it
  std::unique_ptr<Tls> tls_;
  std::unique_ptr<char[]> input_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t read_size_;  // follows the traffic
  std::string output_;
};

}  // namespace trias::wire
