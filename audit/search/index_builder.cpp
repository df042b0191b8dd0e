#include "audit/search/index_builder.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace trias::audit {
namespace {

constexpr std::uint64_t max_lost_terms = 1 << 16;

template <typename T>
std::string bytes_of(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

}  // namespace

void IndexBuilder::read(const File& file, std::uint64_t limit) {
  SegmentReader reader(file, limit);
  reader.seek(offset_);
  while (const std::optional<Block> block = reader.next()) {
    offset_ = block->offset + block->size;
    if (block->entries.empty()) {
      ++summary_.damaged_places;
    } else {
      add(*block, reader.is_packed());
    }
  }
}

void IndexBuilder::add(const Block& block, bool is_packed) {
  // A quiet log is read a few entries at a time, and those need not be a block each.
  if (!is_packed && !blocks_.empty() && entries_in_block_ < max_block_entries &&
      blocks_.back().offset + blocks_.back().size == block.offset) {
    blocks_.back().size += block.size;
  } else {
    blocks_.push_back({block.offset, static_cast<std::uint32_t>(block.size), 0, {}, {}});
    last_sequences_.push_back(last_sequences_.empty() ? 0 : last_sequences_.back());
    last_followers_.push_back(0);
    entries_in_block_ = 0;
  }
  std::string_view rest = block.entries;
  while (const std::optional<Entry> entry = take_entry(rest)) {
    ++entries_in_block_;
    try {
      if (entry->kind == Kind::definition) define(Definition::read(Cursor(entry->body)));
      if (entry->kind == Kind::intent) add(IntentEntry::read(Cursor(entry->body)));
      if (is_sequel(entry->kind)) add(Sequel::read(entry->kind, Cursor(entry->body)), entry->body);
    } catch (const Malformed&) {
      ++summary_.damaged_places;
    }
  }
  if (!rest.empty()) ++summary_.damaged_places;
}

void IndexBuilder::define(const Definition& definition) {
  std::vector<Term>& terms = terms_[definition.part];
  std::string& text = texts_[definition.part];
  const auto append = [&](std::string_view term) {
    terms.push_back({text.size()});
    put_text(text, term);
  };
  // Definitions that were lost to damage still take up their numbers.
  const std::uint64_t lost = definition.number - terms.size();
  if (lost > 0 && is_damaged() && lost < max_lost_terms) {
    while (terms.size() < definition.number) append({});
  }
  append(definition.term);
}

void IndexBuilder::add(const IntentEntry& intent) {
  BlockSummary& block = blocks_.back();
  ++block.unfinished;
  block.sequences.include(intent.sequence);
  block.times.include(intent.time);
  summary_.sequences.include(intent.sequence);
  summary_.times.include(intent.time);
  last_sequences_.back() = intent.sequence;
  for (const Part part : {actor_part, client_part, act_part})
    post(part, intent.terms[part], blocks_.size() - 1);
}

void IndexBuilder::add(const Sequel& sequel, std::string_view body) {
  if (sequel.sequence < summary_.sequences.low) {
    const std::vector<Term>& verdicts = terms_[verdict_part];
    const bool has_verdict = sequel.kind == Kind::outcome && sequel.verdict < verdicts.size();
    summary_.strays.include(sequel.sequence);
    put_number(strays_, static_cast<std::uint64_t>(sequel.kind));
    put_text(strays_, body);
    const std::string_view texts = texts_[verdict_part];
    put_text(strays_, has_verdict ? Cursor(texts.substr(verdicts[sequel.verdict].offset)).text() : "");
    return;
  }
  const std::uint32_t here = blocks_.size() - 1;
  std::uint32_t home = here;
  if (!blocks_.back().sequences.contains(sequel.sequence)) {
    home = std::lower_bound(last_sequences_.begin(), last_sequences_.end() - 1, sequel.sequence) -
           last_sequences_.begin();
  }
  if (home != here && std::exchange(last_followers_[home], here) != here) followers_.push_back({home, here});
  if (sequel.kind != Kind::outcome) return;
  --blocks_[home].unfinished;
  post(verdict_part, sequel.verdict, home);
}

void IndexBuilder::post(Part part, std::uint64_t term, std::uint32_t block) {
  if (term >= terms_[part].size()) return;
  Term& found = terms_[part][term];
  // A late outcome goes back to an earlier block. Its difference then wraps around, as the reader's sum does.
  if (found.last_block != block) put_number(found.blocks, block - std::exchange(found.last_block, block));
}

Sections IndexBuilder::sections() const {
  std::vector<Follower> followers = followers_;
  std::sort(followers.begin(), followers.end());
  Sections sections{bytes_of<Summary>({&summary_, 1}), bytes_of<BlockSummary>(blocks_),
                    bytes_of<Follower>(followers), strays_};
  for (std::size_t part = 0; part < part_count; ++part) {
    sections[terms_section + part] = texts_[part];
    for (const Term& term : terms_[part]) put_text(sections[postings_section + part], term.blocks);
  }
  return sections;
}

}  // namespace trias::audit
