#include "audit/search/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <map>
#include <utility>

#include "audit/search/sieve.hpp"

namespace trias::audit {
namespace {

template <typename T>
std::span<const T> items_in(std::string_view section) {
  return {reinterpret_cast<const T*>(section.data()), section.size() / sizeof(T)};
}

// An outcome or a fate in a later segment than its intent.
struct Stray {
  Sequel sequel;
  std::string verdict;
};
using Strays = std::multimap<std::uint64_t, Stray>;

// A record that is being put together.
struct Row {
  IntentEntry intent;
  Fate fate;
  std::optional<Sequel> outcome;
  const Stray* stray = nullptr;  // if that is where the outcome came from

  bool is_whole() const { return outcome && fate != Fate::unknown && fate != Fate::prepared; }
  void add(const Sequel& sequel) {
    if (sequel.kind == Kind::outcome) outcome = sequel;
    if (sequel.fate != Fate::unknown) fate = sequel.fate;
  }
};

// The segments that a search may read. It opens each only while it needs it.
class Shelf {
 public:
  Shelf(Indexes& indexes, const Position& end)
      : numbers(segments_in(indexes.folder())), indexes_(indexes), end_(end) {
    std::erase_if(numbers, [&](std::uint64_t number) { return number > end.segment; });
  }

  // Null if it can't be read.
  std::unique_ptr<IndexedSegment> open(std::uint64_t number) {
    try {
      std::unique_ptr<IndexedSegment> segment = indexes_.open(number, end_);
      stray_ranges_[number] = segment->summary().strays;
      return segment;
    } catch (const WriteError& error) {
      warnings[number] = error.what();
      return nullptr;
    }
  }

  Strays strays_of(std::uint64_t home, const Range& sequences) {
    Strays strays;
    for (auto later = std::upper_bound(numbers.begin(), numbers.end(), home); later != numbers.end();
         ++later) {
      if (stray_ranges_.contains(*later) && !stray_ranges_[*later].meets(sequences)) continue;
      const std::unique_ptr<IndexedSegment> segment = open(*later);
      for (Cursor all(segment ? segment->section(strays_section) : ""); !all.empty();) {
        const Kind kind = all.up_to(Kind::fate);
        Stray stray{Sequel::read(kind, Cursor(all.text())), std::string(all.text())};
        const std::uint64_t sequence = stray.sequel.sequence;
        if (sequences.contains(sequence)) strays.emplace(sequence, std::move(stray));
      }
    }
    return strays;
  }

  void warn_of_damage(std::uint64_t number) {
    warnings[number] = fmt::format("{} is damaged, so records may be missing: run `trias audit verify`",
                                   segment_path({}, number).native());
  }

  std::vector<std::uint64_t> numbers;
  std::map<std::uint64_t, std::string> warnings;

 private:
  Indexes& indexes_;
  Position end_;
  std::map<std::uint64_t, Range> stray_ranges_;
};

class SegmentSearch {
 public:
  // Does all that needs only the index, and leaves the shelf alone, so it may run on another thread.
  SegmentSearch(const Search& search, Shelf& shelf, std::uint64_t number,
                std::unique_ptr<IndexedSegment> segment)
      : search_(search),
        shelf_(shelf),
        number_(number),
        segment_(std::move(segment)),
        sieve_(search.query, *segment_),
        reader_(segment_->file()),
        follower_reader_(segment_->file()),
        blocks_(items_in<BlockSummary>(segment_->section(blocks_section))),
        chosen_(sieve_.choose_blocks(blocks_)) {
    if (chosen_.empty()) return;
    followers_ = items_in<Follower>(segment_->section(followers_section));
    sieve_.load_terms();
    if (search_.is_newest_first) std::reverse(chosen_.begin(), chosen_.end());
  }

  // False if the search is to end.
  bool run() {
    for (const std::uint32_t block : chosen_) {
      rows_.clear();
      read(reader_, block, true);
      complete(block);
      if (search_.is_newest_first) std::reverse(rows_.begin(), rows_.end());
      for (const Row& row : rows_) {
        if (!offer(row)) return false;
      }
    }
    return true;
  }

 private:
  void read(SegmentReader& reader, std::uint32_t block, bool takes_intents) {
    std::string_view rest = reader.reread(blocks_[block].offset, blocks_[block].size);
    bool is_sound = !rest.empty();
    while (const std::optional<Entry> entry = take_entry(rest)) {
      try {
        if (entry->kind == Kind::intent && takes_intents) add(IntentEntry::read(Cursor(entry->body)));
        if (is_sequel(entry->kind) && add_sequel(*entry) && !takes_intents && is_done()) return;
      } catch (const Malformed&) {
        is_sound = false;
      }
    }
    if (!is_sound || !rest.empty()) shelf_.warn_of_damage(number_);
  }

  void add(const IntentEntry& intent) {
    if (sieve_.admits(intent)) rows_.push_back({intent, intent.has_transaction ? Fate::unknown : Fate::none});
  }

  // False if it is for none of the rows.
  bool add_sequel(const Entry& entry) {
    if (rows_.empty()) return false;
    const std::uint64_t sequence = Cursor(entry.body).number();
    if (sequence < rows_.front().intent.sequence || sequence > rows_.back().intent.sequence) return false;
    // From the back, since an outcome mostly comes soon after its intent.
    const auto row = std::find_if(rows_.rbegin(), rows_.rend(),
                                  [&](const Row& each) { return each.intent.sequence <= sequence; });
    if (row->intent.sequence != sequence) return false;
    row->add(Sequel::read(entry.kind, Cursor(entry.body)));
    return true;
  }

  bool is_barred(const Row& row) const {
    return row.outcome && row.stray == nullptr && !sieve_.admits_verdict(row.outcome->verdict);
  }
  bool is_done() const {
    return std::all_of(rows_.rbegin(), rows_.rend(),
                       [&](const Row& row) { return row.is_whole() || is_barred(row); });
  }

  void complete(std::uint32_t block) {
    auto follower = std::lower_bound(followers_.begin(), followers_.end(), Follower{block, 0});
    for (; follower != followers_.end() && follower->block == block && !is_done(); ++follower) {
      read(follower_reader_, follower->later, false);
    }
    if (is_done()) return;
    if (!strays_) strays_ = shelf_.strays_of(number_, segment_->summary().sequences);
    for (Row& row : rows_) {
      for (auto [stray, end] = strays_->equal_range(row.intent.sequence); stray != end; ++stray) {
        row.add(stray->second.sequel);
        if (stray->second.sequel.kind == Kind::outcome) row.stray = &stray->second;
      }
    }
  }

  bool offer(const Row& row) {
    if (is_barred(row)) return true;
    if (!row.outcome && search_.defer) {
      search_.defer(row.intent.sequence);
      return true;
    }
    Record record{
        .sequence = row.intent.sequence, .time = row.intent.time, .is_finished = row.outcome.has_value()};
    for (const Part part : {actor_part, client_part, act_part})
      decode_term(part, sieve_.term(part, row.intent.terms[part]), record);
    record.intent.values = row.intent.values;
    record.intent.has_transaction = row.intent.has_transaction;
    record.result.transaction = row.fate;
    if (row.outcome) {
      decode_term(verdict_part,
                  row.stray != nullptr ? row.stray->verdict : sieve_.term(verdict_part, row.outcome->verdict),
                  record);
      record.result.rows = row.outcome->rows;
      record.result.duration = std::chrono::microseconds(row.outcome->microseconds);
    }
    return record.result.is_dismissed || !sieve_.passes(record) || search_.visit(record);
  }

  const Search& search_;
  Shelf& shelf_;
  std::uint64_t number_;
  std::unique_ptr<IndexedSegment> segment_;
  Sieve sieve_;
  SegmentReader reader_;
  SegmentReader follower_reader_;  // since the rows point into the other's block
  std::span<const BlockSummary> blocks_;
  std::vector<std::uint32_t> chosen_;
  std::span<const Follower> followers_;
  std::optional<Strays> strays_;
  std::vector<Row> rows_;
};

}  // namespace

std::vector<std::string> run_search(const Search& search, Indexes& indexes, const Position& end) {
  Shelf shelf(indexes, end);
  std::vector<std::uint64_t> order = shelf.numbers;
  if (search.is_newest_first) std::reverse(order.begin(), order.end());
  // Loading an index takes about as long as reading the records, so the next is loaded meanwhile.
  std::future<std::unique_ptr<SegmentSearch>> ready;
  bool goes_on = true;
  for (auto number = order.begin(); number != order.end() && goes_on; ++number) {
    std::unique_ptr<IndexedSegment> segment = shelf.open(*number);
    if (!segment) continue;
    const Summary summary = segment->summary();
    if (summary.damaged_places > 0) shelf.warn_of_damage(*number);
    if (!search.query.may_match(summary.sequences, summary.times)) continue;
    auto before = std::exchange(
        ready, std::async(ready.valid() ? std::launch::async : std::launch::deferred,
                          [&search, &shelf, number = *number, segment = std::move(segment)]() mutable {
                            return std::make_unique<SegmentSearch>(search, shelf, number, std::move(segment));
                          }));
    goes_on = !before.valid() || before.get()->run();
  }
  if (goes_on && ready.valid()) ready.get()->run();
  std::vector<std::string> warnings;
  warnings.reserve(shelf.warnings.size());
  for (auto& [number, warning] : shelf.warnings) warnings.push_back(std::move(warning));
  return warnings;
}

}  // namespace trias::audit
