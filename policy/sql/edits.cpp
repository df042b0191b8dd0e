#include "policy/sql/edits.hpp"

#include <algorithm>
#include <tuple>

#include "policy/refusal.hpp"

namespace trias::policy {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

}  // namespace

std::size_t byte_offset(std::string_view text, std::size_t characters) {
  for (std::size_t offset = 0; offset < text.size(); ++offset) {
    if (starts_character(text[offset]) && characters-- == 0) return offset;
  }
  return text.size();
}

std::size_t character_offset(std::string_view text, std::size_t bytes) {
  return std::ranges::count_if(text.substr(0, bytes), starts_character);
}

std::size_t EditedText::original_offset(std::size_t offset) const {
  auto after = std::ranges::upper_bound(pieces, offset, {}, &Piece::begin);
  if (after == pieces.begin()) return offset;
  const Piece& piece = *--after;
  return piece.original + (piece.copied ? offset - piece.begin : 0);
}

void Edits::insert_before(std::size_t token, std::string text) {
  edits_.push_back({token, Place::before, token + 1, std::move(text)});
}

void Edits::insert_after(std::size_t token, std::string text) {
  edits_.push_back({token, Place::after, token + 1, std::move(text)});
}

void Edits::end_clause(std::size_t token, std::string text) {
  edits_.push_back({token, Place::last, token + 1, std::move(text)});
}

void Edits::replace(std::size_t first, std::size_t last, std::string text) {
  edits_.push_back({first, Place::instead, last, std::move(text)});
}

EditedText Edits::apply(const Tokens& tokens) const {
  std::vector<const Edit*> ordered;
  ordered.reserve(edits_.size());
  for (const Edit& edit : edits_) ordered.push_back(&edit);
  std::ranges::stable_sort(ordered, {}, [](const Edit* edit) { return std::tie(edit->first, edit->place); });

  EditedText edited;
  std::size_t done = 0;
  const auto add = [&](std::string_view text, bool copied) {
    edited.pieces.push_back({edited.text.size(), done, copied});
    edited.text += text;
  };
  for (const Edit* edit : ordered) {
    const bool fits = edit->first < edit->last && edit->last <= tokens.size();
    const std::size_t at = !fits                         ? 0
                           : edit->place >= Place::after ? tokens[edit->first].end
                                                         : tokens[edit->first].begin;
    if (!fits || at < done)
      throw unsupported("Trias can't rewrite this statement", "Write it in a simpler form.");
    add(tokens.text().substr(done, at - done), true);
    done = at;
    // The spaces keep new text from running into its neighbours.
    add(" ", false);
    edited.text.append(edit->text).push_back(' ');
    if (edit->place == Place::instead) done = tokens[edit->last - 1].end;
  }
  add(tokens.text().substr(done), true);
  return edited;
}

}  // namespace trias::policy
