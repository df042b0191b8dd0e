// The sections of indexes that were used last, up to a total size. Safe to use from any thread.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace trias::audit {

using SharedBytes = std::shared_ptr<const std::string>;

class SectionCache {
 public:
  // Null if it is not there.
  SharedBytes find(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = places_.find(name);
    if (found == places_.end()) return nullptr;
    newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
    return found->second->second;
  }

  void keep(const std::string& name, const SharedBytes& section) {
    const std::lock_guard lock(mutex_);
    if (places_.contains(name)) return;
    places_[name] = newest_first_.emplace(newest_first_.begin(), name, section);
    for (bytes_ += section->size() + overhead_bytes; bytes_ > max_bytes; newest_first_.pop_back()) {
      bytes_ -= newest_first_.back().second->size() + overhead_bytes;
      places_.erase(newest_first_.back().first);
    }
  }

 private:
  static constexpr std::size_t max_bytes = 128 << 20;
  static constexpr std::size_t overhead_bytes = 256;
  using Items = std::list<std::pair<std::string, SharedBytes>>;

  std::mutex mutex_;
  Items newest_first_;
  std::map<std::string, Items::iterator> places_;
  std::size_t bytes_ = 0;
};

}  // namespace trias::audit
