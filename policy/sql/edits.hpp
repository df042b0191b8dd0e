// Changes to a statement's text, placed by token, so that they fit every statement of the same shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policy/sql/lexer.hpp"

namespace trias::policy {

// Between bytes of UTF-8 and the characters in which PostgreSQL counts an error's position. Both from 0.
std::size_t byte_offset(std::string_view text, std::size_t characters);
std::size_t character_offset(std::string_view text, std::size_t bytes);

struct EditedText {
  struct Piece {
    std::size_t begin;  // in `text`
    std::size_t original;
    bool copied;
  };
  std::string text;
  std::vector<Piece> pieces;

  // Where a byte came from. Inserted text maps to the place where it was inserted.
  std::size_t original_offset(std::size_t offset) const;
};

// Text added at one place comes out in the order in which it was added: open an outer wrapper before an inner
// one, and close it after.
class Edits {
 public:
  void insert_before(std::size_t token, std::string text);
  void insert_after(std::size_t token, std::string text);
  // After the token, and after all that insert_after adds there at any time.
  void end_clause(std::size_t token, std::string text);
  // Replaces the tokens [first, last).
  void replace(std::size_t first, std::size_t last, std::string text);

  bool empty() const { return edits_.empty(); }
  EditedText apply(const Tokens& tokens) const;

 private:
  enum class Place : std::uint8_t { before, instead, after, last };
  struct Edit {
    std::size_t first;
    Place place;
    std::size_t last;
    std::string text;
  };
  std::vector<Edit> edits_;
};

}  // namespace trias::policy
