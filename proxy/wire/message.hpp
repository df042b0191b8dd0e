// Reads and writes PostgreSQL protocol 3.0 messages. No I/O.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trias::wire {

inline constexpr std::size_t header_size = 5;  // the type, and a length that counts itself

// The peer broke the protocol (08P01).
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Message {
  std::string_view bytes;  // header included
  char type() const { return bytes[0]; }
  std::string_view body() const { return bytes.substr(header_size); }
};

// The whole size of the message that `bytes` starts with; `bytes` holds at least its header.
// Throws ProtocolError for a length under 4.
std::size_t message_size(std::string_view bytes);

// Throws ProtocolError rather than read past the end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}
  char byte();
  std::uint16_t int16();
  std::int32_t int32();
  std::string_view string();  // up to a NUL
  std::string_view bytes(std::size_t count);
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// Appends one message to `out`, and fills in its length when it goes out of scope:
//   Writer(out, 'Q').string(sql);
class Writer {
 public:
  Writer(std::string& out, char type);  // type 0: a start-up packet, which has none
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  Writer& byte(char value);
  Writer& int16(std::uint16_t value);
  Writer& int32(std::int32_t value);
  Writer& string(std::string_view text);  // adds the NUL
  Writer& bytes(std::string_view data);

 private:
  std::string& out_;
  std::size_t length_at_;
};

// The fields of an ErrorResponse or a NoticeResponse, in order.
class Report {
 public:
  Report() = default;
  Report(std::string_view severity, std::string_view sqlstate, std::string_view message,
         std::string_view hint = {});
  static Report parse(std::string_view body);

  std::string_view get(char field) const;  // empty if absent
  void set(char field, std::string value);
  void remove(std::string_view fields);
  void write(std::string& out, char type) const;  // type 'E' or 'N'

 private:
  std::vector<std::pair<char, std::string>> fields_;
};

}  // namespace trias::wire
