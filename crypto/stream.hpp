// A stream of frames that a server can seal, and only the holder of a seed can open. docs/backup.md gives the
// bytes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "crypto/secret.hpp"

namespace trias::crypto {

inline constexpr std::size_t stream_key_bytes = 32;
inline constexpr std::size_t stream_header_bytes = 104;
inline constexpr std::size_t frame_overhead = 17;

// What the server keeps. They open nothing, and without the second nobody can make a stream that opens.
struct StreamKeys {
  std::string public_key;
  std::string authentication_key;

  static StreamKeys from(std::string_view seed);
};

class StreamSealer {
 public:
  // The stream opens only under the same `context`.
  StreamSealer(const StreamKeys& keys, std::string_view context);

  const std::string& header() const { return header_; }
  std::string seal(std::string_view frame, bool is_last);

 private:
  Secret state_;
  std::string header_;
};

class StreamOpener {
 public:
  struct Frame {
    std::string bytes;
    bool is_last = false;
  };

  // Nothing if the header is damaged, or was made for another seed.
  static std::optional<StreamOpener> start(std::string_view seed, std::string_view context,
                                           std::string_view header);
  // Nothing unless it is the next frame, as it was sealed.
  std::optional<Frame> open(std::string_view sealed);

 private:
  explicit StreamOpener(Secret state) : state_(std::move(state)) {}

  Secret state_;
};

}  // namespace trias::crypto
