#include "audit/write/encoder.hpp"

namespace trias::audit {

template <typename Body>
void Encoder::add(Kind kind, const Body& body) {
  body_.clear();
  body_ += static_cast<char>(kind);
  body.write(body_);
  const std::size_t start = batch_.size();
  put_text(batch_, body_);
  position_.chain.add(std::string_view(batch_).substr(start));
  batch_.append(position_.chain.value.data(), tag_bytes);
  position_.offset += batch_.size() - start;
}

std::uint64_t Encoder::number_of(Part part, const std::string& term) {
  auto& numbers = numbers_[part];
  if (const auto found = numbers.find(term); found != numbers.end()) return found->second;
  const std::uint64_t number = numbers.size();
  new_terms_.emplace_back(part, term);
  numbers.emplace(term, number);
  add(Kind::definition, Definition{part, number, term});
  return number;
}

std::uint64_t Encoder::add_intent(const IntentTerms& terms, const Intent& intent, Time time) {
  IntentEntry entry{position_.next_sequence++, time, {}, intent.has_transaction, intent.values};
  for (const Part part : {actor_part, client_part, act_part})
    entry.terms[part] = number_of(part, terms[part]);
  add(Kind::intent, entry);
  return entry.sequence;
}

void Encoder::add_sequel(Sequel sequel, const std::string& verdict) {
  if (sequel.kind == Kind::outcome) sequel.verdict = number_of(verdict_part, verdict);
  add(sequel.kind, sequel);
}

void Encoder::add_checkpoint(const Checkpoint& checkpoint) { add(Kind::checkpoint, checkpoint); }

void Encoder::commit() {
  committed_ = position_;
  new_terms_.clear();
  batch_.clear();
}

void Encoder::take_back() {
  for (const auto& [part, term] : new_terms_) numbers_[part].erase(term);
  position_ = committed_;
  commit();
}

}  // namespace trias::audit
