#include "proxy/wire/channel.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstring>

#include "proxy/wire/tls.hpp"

namespace trias::wire {
namespace {

namespace asio = boost::asio;
using boost::system::system_error;

constexpr asio::use_awaitable_t<Executor> use_task;

constexpr std::size_t quiet_size = 4 << 10;  // of the input buffer, between bursts
constexpr std::size_t bulk_size = 64 << 10;  // under the size from which malloc maps each block afresh
constexpr std::size_t max_kept_output = 16 << 10;

}  // namespace

Channel::Channel(Socket socket) : socket_(std::move(socket)), read_size_(quiet_size) {}

Channel::~Channel() { close(); }

std::optional<Message> Channel::take_message(std::size_t limit) {
  const std::string_view bytes = received();
  if (bytes.size() < header_size) return std::nullopt;
  const std::size_t size = message_size(bytes);
  if (size > limit)
    throw ProtocolError(fmt::format("a message of {} bytes is over the limit of {}", size, limit));
  if (bytes.size() < size) return std::nullopt;
  consume(size);
  return Message{bytes.substr(0, size)};
}

// Every call passes through the scheduler, so that a fast peer can't starve the thread's other connections.
// A wait costs one system call that moves no data: a read that finds nothing, or epoll_ctl under TLS. It has
// to: Asio's events are edge-triggered and omit EPOLLRDHUP, so a close that came with the last bytes would go
// unseen.
Task<> Channel::receive() {
  const bool drop_buffer = begin_ == end_ && read_size_ > quiet_size;
  if (drop_buffer) {  // the burst may be over, and the wait long
    input_.reset();
    capacity_ = begin_ = end_ = 0;
  }
  if (tls_ && tls_->holds_input()) {
    co_await asio::post(executor(), use_task);
  } else if (tls_ || drop_buffer) {
    co_await socket_.async_wait(Socket::wait_read, use_task);
  }
  if (!socket_.is_open()) throw system_error(asio::error::operation_aborted);

  make_room();
  char* place = input_.get() + end_;
  const std::size_t room = capacity_ - end_;
  if (!tls_) {
    const asio::mutable_buffer space(place, room);
    note_arrival(co_await socket_.async_read_some(space, use_task));
    co_return;
  }
  Transfer transfer = tls_->read(place, room);
  for (; transfer.blocked_on; transfer = tls_->read(place, room)) {
    co_await socket_.async_wait(*transfer.blocked_on, use_task);
  }
  note_arrival(transfer.count);
}

// Doubles a full buffer, so a big message costs time and memory in proportion to what has arrived of it.
void Channel::make_room() {
  const std::string_view held = received();
  const std::size_t wanted = std::max(read_size_, 2 * held.size());
  if (held.size() == capacity_ || capacity_ < read_size_ || capacity_ > 2 * wanted) {
    auto larger = std::make_unique_for_overwrite<char[]>(wanted);
    std::copy(held.begin(), held.end(), larger.get());
    input_ = std::move(larger);
    capacity_ = wanted;
  } else if (begin_ > 0) {
    std::memmove(input_.get(), held.data(), held.size());
  }
  begin_ = 0;
  end_ = held.size();
}

void Channel::note_arrival(std::size_t count) {
  end_ += count;
  if (end_ == capacity_) {
    read_size_ = bulk_size;
  } else if (count < quiet_size / 2) {
    read_size_ = quiet_size;
  }
}

Task<Message> Channel::read_message(std::size_t limit) {
  for (;;) {
    if (const auto message = take_message(limit)) co_return *message;
    co_await receive();
  }
}

Task<> Channel::flush() {
  for (std::string_view unsent = output_; !unsent.empty();) {
    const Transfer transfer = send_some(unsent);
    unsent.remove_prefix(transfer.count);
    if (transfer.blocked_on) co_await socket_.async_wait(*transfer.blocked_on, use_task);
  }
  output_.clear();
  if (output_.capacity() > max_kept_output) output_.shrink_to_fit();
}

Transfer Channel::send_some(std::string_view bytes) {
  if (tls_) return tls_->write(bytes);
  const ssize_t count =
      ::send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count >= 0) return {static_cast<std::size_t>(count)};
  if (errno == EAGAIN) return {0, Socket::wait_write};
  throw system_error(errno, boost::system::system_category());
}

Task<> Channel::accept_tls(asio::ssl::context& context, bool asks_for_certificate) {
  tls_ = std::make_unique<Tls>(context, socket_);
  tls_->act_as_server(asks_for_certificate);
  co_await shake_hands();
}

Task<> Channel::connect_tls(asio::ssl::context& context, std::string host) {
  tls_ = std::make_unique<Tls>(context, socket_);
  tls_->act_as_client(host);
  co_await shake_hands();
}

Task<> Channel::shake_hands() {
  // Anyone on the path could have written those bytes, and they would pass for encrypted ones
  // (CVE-2021-23214).
  if (begin_ != end_) throw ProtocolError("received unencrypted data ahead of the TLS handshake");
  while (const auto blocked_on = tls_->shake_hands().blocked_on) {
    co_await socket_.async_wait(*blocked_on, use_task);
  }
}

std::string Channel::binding() const { return tls_ ? tls_->binding() : std::string(); }

void Channel::detach() { detached_ = socket_.release(); }

// Asio needs the protocol only to open a socket.
void Channel::attach(const Executor& executor) {
  socket_ = Socket(executor, Socket::protocol_type(AF_UNSPEC, 0), detached_);
  detached_ = -1;
}

std::vector<std::string> Channel::peer_certificates() const {
  return tls_ ? tls_->peer_certificates() : std::vector<std::string>();
}

void Channel::close() {
  if (detached_ >= 0) ::close(std::exchange(detached_, -1));
  if (tls_ && socket_.is_open()) tls_->say_goodbye();
  boost::system::error_code ignored;
  socket_.close(ignored);
}

void Channel::close_with(std::string_view last_words) {
  try {
    send_some(last_words);
  } catch (const system_error&) {  // the peer has gone already
  }
  close();
}

}  // namespace trias::wire
