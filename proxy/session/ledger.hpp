// What the engine holds under each name: a session's prepared statements, or its portals.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

namespace trias::proxy {

// A change is proposed when its message is sent, and confirmed when the engine acknowledges it. A batch is
// what lies between two Syncs. Within one, a proposal can be trusted: if it fails, the engine skips the rest.
template <typename Value>
class Ledger {
 public:
  using Pointer = std::shared_ptr<Value>;

  // Whether the name's fate hangs on an earlier batch whose replies are still to come.
  bool is_in_doubt(const std::string& name, std::uint64_t batch, std::uint64_t finished) const {
    const auto found = entries_.find(name);
    return found != entries_.end() && found->second.batch > finished && found->second.batch != batch;
  }

  Pointer find(const std::string& name, std::uint64_t batch) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return nullptr;
    return found->second.batch == batch ? found->second.proposed : found->second.confirmed;
  }

  void propose(const std::string& name, Pointer value, std::uint64_t batch) {
    Entry& entry = entries_[name];
    entry.proposed = std::move(value);
    entry.batch = batch;
  }

  void confirm(const std::string& name, Pointer value) { entries_[name].confirmed = std::move(value); }

  // The unnamed one is left, as the engine leaves it.
  void propose_closing_all(std::uint64_t batch) {
    for (auto& [name, entry] : entries_) {
      if (!name.empty()) entry = {entry.confirmed, nullptr, batch};
    }
  }

  void confirm_closing_all() {
    for (auto& [name, entry] : entries_) {
      if (!name.empty()) entry.confirmed = nullptr;
    }
  }

  // Lets go of what finished batches left behind, and of the values for which `has_ended` holds.
  template <typename Predicate>
  void sweep(std::uint64_t finished, Predicate has_ended) {
    for (auto next = entries_.begin(); next != entries_.end();) {
      Entry& entry = next->second;
      if (entry.confirmed && has_ended(*entry.confirmed)) entry.confirmed = nullptr;
      if (entry.batch <= finished) entry.proposed = nullptr;
      const bool is_spent = entry.batch <= finished && !entry.confirmed && !next->first.empty();
      next = is_spent ? entries_.erase(next) : std::next(next);
    }
  }

  template <typename Visitor>
  void for_each(Visitor visit) const {
    for (const auto& [name, entry] : entries_) {
      if (entry.confirmed) visit(name, *entry.confirmed);
    }
  }

  std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Pointer confirmed;
    Pointer proposed;
    std::uint64_t batch = 0;
  };
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace trias::proxy
