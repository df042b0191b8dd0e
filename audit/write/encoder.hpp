// Turns events into chained entries. A batch of them can be taken back if it can't be written.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "audit/format/checkpoint.hpp"
#include "audit/format/entry.hpp"

namespace trias::audit {

using IntentTerms = std::array<std::string, intent_part_count>;

class Encoder {
 public:
  explicit Encoder(const Position& start) : committed_(start), position_(start) {}

  // Returns the sequence number.
  std::uint64_t add_intent(const IntentTerms& terms, const Intent& intent, Time time);
  void add_sequel(Sequel sequel, const std::string& verdict);
  void add_checkpoint(const Checkpoint& checkpoint);

  std::string_view batch() const { return batch_; }
  const Position& committed() const { return committed_; }  // where the batch starts
  const Position& position() const { return position_; }    // and ends
  void commit();
  void take_back();

 private:
  std::uint64_t number_of(Part part, const std::string& term);
  template <typename Body>
  void add(Kind kind, const Body& body);

  Position committed_;
  Position position_;
  std::string batch_;
  std::string body_;
  std::array<absl::flat_hash_map<std::string, std::uint64_t>, part_count> numbers_;
  std::vector<std::pair<Part, std::string>> new_terms_;
};

}  // namespace trias::audit
