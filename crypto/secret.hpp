#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace trias::crypto {

// Bytes that are wiped when they are dropped or replaced.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::size_t size) : bytes_(size) {}
  explicit Secret(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  static Secret random(std::size_t size);
  // Copies `bytes`, then wipes them.
  static Secret take(std::string& bytes);
  static Secret joined(std::initializer_list<std::string_view> parts);

  Secret(const Secret&) = default;
  Secret(Secret&&) noexcept = default;
  Secret& operator=(Secret other) noexcept {
    bytes_.swap(other.bytes_);
    return *this;
  }
  ~Secret();

  char* data() { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

}  // namespace trias::crypto
