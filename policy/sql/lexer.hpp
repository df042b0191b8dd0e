// Splits SQL into tokens at the same places as PostgreSQL does. Every statement passes through here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trias::policy {

enum class TokenKind : std::uint8_t {
  word,         // a keyword or an unquoted identifier
  quoted_name,  // "name" or U&"name"
  string,       // every kind of string constant, with its prefix and its continuations on later lines
  number,
  parameter,  // $1
  symbol,     // an operator, or one of ( ) [ ] , ; . : :: := .. =>
};

struct Token {
  std::uint32_t begin = 0;  // byte offsets into the text
  std::uint32_t end = 0;
  std::uint32_t spelling_begin = 0;  // where Tokens keeps the spelling
  std::uint32_t spelling_size = 0;
  TokenKind kind = TokenKind::symbol;
};

// The tokens of one text, without comments and white space. The text must outlive them.
// Every accessor that takes an index, other than operator[], accepts one out of range (index - 1 at the
// start, too) and answers "no".
class Tokens {
 public:
  Tokens() = default;
  explicit Tokens(std::string_view text, bool standard_strings = true) { scan(text, standard_strings); }

  // Replaces the contents, reusing memory. Never throws on bad SQL: see irregular().
  void scan(std::string_view text, bool standard_strings);

  std::string_view text() const { return text_; }
  bool standard_strings() const { return standard_strings_; }
  std::size_t size() const { return tokens_.size(); }
  const Token& operator[](std::size_t index) const { return tokens_[index]; }

  // Set when only the real parser can tell what the text means: an unterminated string, name or comment,
  // a U&"name", a number or parameter that runs into a letter, or a byte that PostgreSQL 15 has no use for.
  bool irregular() const { return irregular_; }

  // A name as PostgreSQL sees it (ASCII case folded or unquoted, cut to 63 bytes at a character boundary),
  // a symbol or parameter as written, and nothing for a string or a number.
  std::string_view spelling(std::size_t index) const {
    if (index >= size()) return {};
    return {spellings_.data() + tokens_[index].spelling_begin, tokens_[index].spelling_size};
  }
  std::string_view source(std::size_t index) const {
    return index < size() ? text_.substr(tokens_[index].begin, tokens_[index].end - tokens_[index].begin)
                          : "";
  }
  bool has_kind(std::size_t index, TokenKind kind) const {
    return index < size() && tokens_[index].kind == kind;
  }
  bool is_name(std::size_t index) const {
    return has_kind(index, TokenKind::word) || has_kind(index, TokenKind::quoted_name);
  }
  // Whether the token is this lower-case keyword or this symbol. A quoted name never is.
  bool is(std::size_t index, std::string_view what) const {
    return spelling(index) == what && !has_kind(index, TokenKind::quoted_name);
  }

  // The first token that starts at or after a byte offset; size() if none does.
  std::size_t at_offset(std::size_t offset) const;
  // The ) or ] that closes the bracket at `open`; size() if none does.
  std::size_t closing(std::size_t open) const;

  // Appends tokens [first, last) as written, with ? for each string, number and boolean, and one space
  // wherever there was white space or a comment. An unterminated string, name or comment becomes ? too. Holds
  // no values. The operator ? looks the same as a constant here, so texts of one shape may still parse
  // differently.
  void append_shape(std::string& out, std::size_t first, std::size_t last) const;

  // The text with each comment turned into spaces, so offsets stay. Give libpg_query this, not the text: it
  // makes tokens of comments, and so, unlike PostgreSQL, ends a string that continues after a comment and
  // misreads NOT /**/ IN.
  std::string without_comments() const;

  // An upper bound on the depth of the parse tree, counted in brackets, CASEs and chained operators, joins
  // and set operations. Lists (commas, AND, OR, WHEN, statements) add nothing, however long.
  std::size_t nesting() const;

 private:
  class Scanner;

  std::string_view text_;
  std::vector<Token> tokens_;
  std::string spellings_;
  bool standard_strings_ = true;
  bool irregular_ = false;
};

}  // namespace trias::policy
