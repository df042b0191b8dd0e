#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <unordered_map>

namespace trias::proxy {

// Allows each key a burst of `per_minute` failures, and after that the same number each minute.
// Remembers at least the last `generation_size` keys, and at most twice as many.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t generation_size = 50'000;

  explicit Throttle(int per_minute) : cost_(window / per_minute) {}

  bool exhausted(const std::string& key, Clock::time_point now) const;
  void count(const std::string& key, Clock::time_point now);

 private:
  static constexpr Clock::duration window = std::chrono::minutes(1);
  // When the key's failures will all have been forgiven.
  Clock::time_point clear_at(const std::string& key, Clock::time_point now) const;

  Clock::duration cost_;
  std::unordered_map<std::string, Clock::time_point> recent_;
  std::unordered_map<std::string, Clock::time_point> older_;
};

}  // namespace trias::proxy
