// Numbers and text as the log stores them: LEB128, eight bytes little-endian, and a length before text.
#pragma once

#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace trias::audit {

struct Malformed : std::runtime_error {
  Malformed() : std::runtime_error("the audit log holds a malformed entry") {}
};

inline void put_number(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

inline void put_fixed(std::string& out, std::uint64_t number) {
  boost::endian::native_to_little_inplace(number);
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

inline void put_text(std::string& out, std::string_view text) {
  put_number(out, text.size());
  out += text;
}

// Throws Malformed rather than read past the end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

  std::string_view bytes(std::uint64_t count) {
    if (count > rest_.size()) throw Malformed();
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(bytes(1)[0]);
      value |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed();
  }

  template <typename Enum>
  Enum up_to(Enum last) {
    const std::uint64_t value = number();
    if (value > static_cast<std::uint64_t>(last)) throw Malformed();
    return static_cast<Enum>(value);
  }

  std::uint64_t fixed() {
    return boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(bytes(8).data()));
  }
  std::string_view text() { return bytes(number()); }

 private:
  std::string_view rest_;
};

}  // namespace trias::audit
