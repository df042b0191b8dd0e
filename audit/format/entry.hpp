// A segment is a run of entries: a length, a kind, a body, and the first bytes of the chain's new value.
#pragma once

#include <array>
#include <optional>

#include "audit/format/bytes.hpp"
#include "audit/format/terms.hpp"

namespace trias::audit {

inline constexpr std::size_t tag_bytes = 4;
inline constexpr std::size_t max_entry_bytes = 512 << 10;

enum class Kind : std::uint8_t { definition = 1, intent, outcome, fate, checkpoint };

struct Entry {
  Kind kind;
  std::string_view body;
  std::string_view chained;  // all but the tag

  std::string_view tag() const { return {chained.data() + chained.size(), tag_bytes}; }
  std::size_t size() const { return chained.size() + tag_bytes; }
};

// Takes an entry off the front, if a whole one is there.
inline std::optional<Entry> take_entry(std::string_view& bytes) {
  if (bytes.size() < 2 + tag_bytes) return std::nullopt;
  std::size_t length = 0;
  std::size_t start = 0;
  for (bool more = true; more; ++start) {
    if (start == 3) return std::nullopt;
    length |= static_cast<std::size_t>(bytes[start] & 0x7f) << (7 * start);
    more = (bytes[start] & 0x80) != 0;
  }
  const auto kind = static_cast<Kind>(bytes[start]);
  const std::size_t size = start + length + tag_bytes;
  if (length == 0 || size > bytes.size() || size > max_entry_bytes) return std::nullopt;
  if (kind < Kind::definition || kind > Kind::checkpoint) return std::nullopt;
  const Entry entry{kind, {bytes.data() + start + 1, length - 1}, {bytes.data(), start + length}};
  bytes.remove_prefix(size);
  return entry;
}

// The bodies. Each `read` throws Malformed.

struct Definition {
  Part part;
  std::uint64_t number;  // counts from 0 for each part of each segment
  std::string_view term;

  void write(std::string& body) const {
    put_number(body, part);
    put_number(body, number);
    body += term;
  }
  static Definition read(Cursor body) { return {body.up_to(verdict_part), body.number(), body.rest()}; }
};

struct IntentEntry {
  std::uint64_t sequence;
  Time time;
  std::array<std::uint64_t, intent_part_count> terms;
  bool has_transaction;
  std::string_view values;

  void write(std::string& body) const {
    put_number(body, sequence);
    put_fixed(body, time);
    for (const std::uint64_t term : terms) put_number(body, term);
    put_number(body, has_transaction ? 1 : 0);
    body += values;
  }
  static IntentEntry read(Cursor body) {
    return {body.number(),
            static_cast<Time>(body.fixed()),
            {body.number(), body.number(), body.number()},
            body.up_to(true),
            body.rest()};
  }
};

// An outcome, or only a transaction's fate.
struct Sequel {
  Kind kind;
  std::uint64_t sequence;
  Fate fate;
  std::uint64_t verdict = 0;
  std::int64_t rows = -1;
  std::int64_t microseconds = 0;

  void write(std::string& body) const {
    put_number(body, sequence);
    put_number(body, static_cast<std::uint64_t>(fate));
    if (kind == Kind::fate) return;
    put_number(body, verdict);
    put_number(body, static_cast<std::uint64_t>(rows) + 1);
    put_number(body, microseconds);
  }
  static Sequel read(Kind kind, Cursor body) {
    Sequel sequel{kind, body.number(), body.up_to(Fate::prepared)};
    if (kind == Kind::fate) return sequel;
    sequel.verdict = body.number();
    sequel.rows = static_cast<std::int64_t>(body.number() - 1);
    sequel.microseconds = static_cast<std::int64_t>(body.number());
    return sequel;
  }
};

inline bool is_sequel(Kind kind) { return kind == Kind::outcome || kind == Kind::fate; }

}  // namespace trias::audit
