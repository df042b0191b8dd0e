#include "proxy/control/throttle.hpp"

#include <algorithm>
#include <utility>

namespace trias::proxy {

bool Throttle::exhausted(const std::string& key, Clock::time_point now) const {
  return clear_at(key, now) + cost_ > now + window;
}

void Throttle::count(const std::string& key, Clock::time_point now) {
  const Clock::time_point later = clear_at(key, now) + cost_;
  if (recent_.size() >= generation_size) older_ = std::exchange(recent_, {});
  recent_[key] = later;
}

Throttle::Clock::time_point Throttle::clear_at(const std::string& key, Clock::time_point now) const {
  for (const auto* generation : {&recent_, &older_}) {
    if (const auto found = generation->find(key); found != generation->end())
      return std::max(found->second, now);
  }
  return now;
}

}  // namespace trias::proxy
