#include "audit/search/sieve.hpp"

#include <algorithm>

namespace trias::audit {

std::vector<std::uint32_t> Sieve::choose_blocks(std::span<const BlockSummary> blocks) {
  std::vector<std::uint32_t> chosen;
  for (std::uint32_t block = 0; block < blocks.size(); ++block) {
    if (query_.may_match(blocks[block].sequences, blocks[block].times)) chosen.push_back(block);
  }
  for (const Condition& condition : query_.conditions) {
    const std::vector<Part> parts = condition.parts();
    const bool needs_verdict = !parts.empty() && parts.back() == verdict_part;
    // In a damaged segment a record may have a term that the index lacks.
    if (parts.empty() || needs_verdict || segment_.summary().damaged_places > 0)
      undecided_.push_back(&condition);
    if (chosen.empty() || parts.empty() || (parts.size() > 1 && condition.is_negated)) continue;
    Flags is_marked(blocks.size());
    for (const Part part : parts) {
      const Flags is_passing = terms_passing(condition, part);
      mark_blocks(part, is_passing, is_marked);
      if (parts.size() > 1) continue;
      is_barred_[part].resize(is_passing.size());
      for (std::size_t term = 0; term < is_passing.size(); ++term)
        is_barred_[part][term] |= is_passing[term] ^ 1;
    }
    std::erase_if(chosen, [&](std::uint32_t block) {
      return is_marked[block] == 0 && !(needs_verdict && blocks[block].unfinished != 0);
    });
  }
  return chosen;
}

bool Sieve::admits(const IntentEntry& intent) const {
  const auto time = static_cast<std::uint64_t>(intent.time);
  return admits(actor_part, intent.terms[actor_part]) && admits(client_part, intent.terms[client_part]) &&
         admits(act_part, intent.terms[act_part]) &&
         query_.may_match({intent.sequence, intent.sequence}, {time, time});
}

bool Sieve::passes(const Record& record) const {
  return std::all_of(undecided_.begin(), undecided_.end(), [&](const Condition* condition) {
    return condition->is_met_by(record) != condition->is_negated;
  });
}

void Sieve::load_terms() {
  for (const Part part : {actor_part, client_part, act_part, verdict_part}) terms_of(part);
}

std::string_view Sieve::term(Part part, std::uint64_t number) {
  const std::vector<std::string_view>& terms = terms_of(part);
  return number < terms.size() ? terms[number] : std::string_view();
}

const std::vector<std::string_view>& Sieve::terms_of(Part part) {
  std::vector<std::string_view>& terms = terms_[part];
  if (!terms.empty()) return terms;
  for (Cursor all(segment_.section(terms_section + std::size_t{part})); !all.empty();)
    terms.push_back(all.text());
  return terms;
}

Sieve::Flags Sieve::terms_passing(const Condition& condition, Part part) {
  Flags is_passing;
  for (const std::string_view term : terms_of(part)) {
    Record record;
    decode_term(part, term, record);
    is_passing.push_back(condition.is_met_by(record) != condition.is_negated ? 1 : 0);
  }
  return is_passing;
}

void Sieve::mark_blocks(Part part, const Flags& terms, Flags& blocks) {
  if (std::find(terms.begin(), terms.end(), 1) == terms.end()) return;
  Cursor all(segment_.section(postings_section + std::size_t{part}));
  for (const std::uint8_t is_passing : terms) {
    Cursor differences(all.text());
    for (std::uint32_t block = UINT32_MAX; is_passing != 0 && !differences.empty();) {
      block += differences.number();
      blocks.at(block) = 1;
    }
  }
}

}  // namespace trias::audit
