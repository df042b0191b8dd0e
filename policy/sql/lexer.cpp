#include "policy/sql/lexer.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <stdexcept>

namespace trias::policy {
namespace {

constexpr std::size_t max_name_bytes = 63;
constexpr std::size_t npos = std::string_view::npos;

enum CharClass : std::uint8_t {
  space = 1,
  letter = 2,  // also _ and every byte of a non-ASCII character
  digit = 4,
  dollar = 8,
  operator_char = 16,
  nonstandard_operator_char = 32,  // lets an operator end in + or -
  punctuation = 64,
};
constexpr unsigned name_char = letter | digit | dollar;

constexpr auto char_classes = [] {
  std::array<std::uint8_t, 256> classes{};
  const auto mark = [&](std::string_view members, unsigned mask) {
    for (const char c : members) classes[static_cast<unsigned char>(c)] |= mask;
  };
  mark(" \t\n\r\f", space);
  mark("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_", letter);
  std::fill(classes.begin() + 0x80, classes.end(), letter);
  mark("0123456789", digit);
  mark("$", dollar);
  mark("+-*/<>=", operator_char);
  mark("~!@#%^&|`?", operator_char | nonstandard_operator_char);
  mark("()[],;.:", punctuation);
  return classes;
}();

bool is_a(char c, unsigned mask) { return (char_classes[static_cast<unsigned char>(c)] & mask) != 0; }
bool is_sign(char c) { return c == '+' || c == '-'; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

enum class Escapes : std::uint8_t { none, doubled_quote, doubled_quote_and_backslash };

// Finds where things end. Each *_end function gives npos for what is never closed.
class Source {
 public:
  explicit Source(std::string_view text) : text_(text) {}

  char at(std::size_t i) const { return i < text_.size() ? text_[i] : '\0'; }
  bool has_pair(std::size_t i, char first, char second) const {
    return at(i) == first && at(i + 1) == second;
  }
  bool starts_comment(std::size_t i) const { return has_pair(i, '-', '-') || has_pair(i, '/', '*'); }
  bool starts_quoted_string(std::size_t i) const {
    const std::size_t prefix_end = skip(i, letter);
    return at(prefix_end) == '\'' || has_pair(prefix_end, '&', '\'');
  }

  std::size_t skip(std::size_t i, unsigned mask) const {
    while (is_a(at(i), mask)) ++i;
    return i;
  }

  std::size_t line_end(std::size_t i) const {
    while (i < text_.size() && text_[i] != '\n' && text_[i] != '\r') ++i;
    return i;
  }

  std::size_t block_comment_end(std::size_t i) const {
    for (std::size_t depth = 0; i < text_.size();) {
      if (has_pair(i, '/', '*')) {
        i += 2;
        ++depth;
      } else if (has_pair(i, '*', '/')) {
        i += 2;
        if (--depth == 0) return i;
      } else {
        ++i;
      }
    }
    return npos;
  }

  // One pair of quotes, the first of them at `open`.
  std::size_t quoted_end(std::size_t open, Escapes escapes) const {
    const char quote = text_[open];
    for (std::size_t i = open + 1;; i += 2) {
      i = escapes == Escapes::doubled_quote_and_backslash ? unescaped_quote(i) : text_.find(quote, i);
      if (i == npos) return npos;
      if (escapes == Escapes::none || at(i + 1) != quote) return i + 1;
    }
  }

  // The quote that continues a string after a line break, or npos. Only -- comments may come between.
  std::size_t continuation(std::size_t i) const {
    bool new_line = false;
    for (;; ++i) {
      if (has_pair(i, '-', '-')) i = line_end(i);
      if (!is_a(at(i), space)) return new_line && at(i) == '\'' ? i : npos;
      new_line = new_line || at(i) == '\n' || at(i) == '\r';
    }
  }

  std::size_t number_end(std::size_t i) const {
    i = skip(i, digit);
    if (at(i) == '.' && at(i + 1) != '.') i = skip(i + 1, digit);
    if (lower(at(i)) != 'e') return i;
    const std::size_t exponent = is_sign(at(i + 1)) ? i + 2 : i + 1;
    return is_a(at(exponent), digit) ? skip(exponent, digit) : i;
  }

  // How the string whose token begins at `begin` treats quotes and backslashes.
  Escapes escapes_of(std::size_t begin, bool standard_strings) const {
    const char prefix = lower(at(begin));
    if (prefix == 'b' || prefix == 'x') return Escapes::none;
    const bool backslash = prefix == 'e' || (!standard_strings && prefix != 'u');
    return backslash ? Escapes::doubled_quote_and_backslash : Escapes::doubled_quote;
  }

 private:
  std::size_t unescaped_quote(std::size_t i) const {
    while (i < text_.size() && text_[i] != '\'') i += text_[i] == '\\' ? 2 : 1;
    return i < text_.size() ? i : npos;
  }

  std::string_view text_;
};

}  // namespace

// Each scan_* function takes the offset at which a token begins, adds it, and returns the offset after it.
class Tokens::Scanner {
 public:
  explicit Scanner(Tokens& out) : out_(out), text_(out.text_), source_(out.text_) {}

  void run() {
    for (std::size_t i = source_.skip(0, space); i < text_.size();) i = source_.skip(scan_next(i), space);
  }

 private:
  std::size_t scan_next(std::size_t begin) {
    const char c = text_[begin];
    if (is_a(c, letter)) return scan_word_or_prefixed(begin);
    if (is_a(c, digit) || (c == '.' && is_a(source_.at(begin + 1), digit))) return scan_number(begin);
    if (is_a(c, punctuation)) return scan_punctuation(begin);
    if (c == '\'') return scan_string(begin, begin);
    if (c == '"') return scan_quoted_name(begin, begin);
    if (c == '$') return scan_dollar(begin);
    if (source_.starts_comment(begin)) return skip_comment(begin);
    if (is_a(c, operator_char)) return scan_operator(begin);
    return add_stray_byte(begin);
  }

  std::size_t scan_word_or_prefixed(std::size_t begin) {
    const char first = lower(text_[begin]);
    const bool string_prefix = first == 'e' || first == 'b' || first == 'x' || first == 'n';
    if (string_prefix && source_.at(begin + 1) == '\'') return scan_string(begin, begin + 1);
    if (first == 'u' && source_.has_pair(begin + 1, '&', '\'')) {
      flag_if(!out_.standard_strings_);
      return scan_string(begin, begin + 2);
    }
    if (first == 'u' && source_.has_pair(begin + 1, '&', '"')) {
      flag_if(true);
      return scan_quoted_name(begin, begin + 2);
    }
    const std::size_t end = source_.skip(begin, name_char);
    for (const char c : text_.substr(begin, std::min(end - begin, max_name_bytes + 1))) spell(lower(c));
    return add_name(TokenKind::word, begin, end);
  }

  std::size_t scan_quoted_name(std::size_t begin, std::size_t open) {
    const std::size_t end = source_.quoted_end(open, Escapes::doubled_quote);
    if (end == npos) return add_unterminated(begin);
    flag_if(end == open + 2);
    for (std::size_t i = open + 1; i + 1 < end && spelled() <= max_name_bytes; i += text_[i] == '"' ? 2 : 1) {
      spell(text_[i]);
    }
    return add_name(TokenKind::quoted_name, begin, end);
  }

  std::size_t scan_string(std::size_t begin, std::size_t open) {
    const Escapes escapes = source_.escapes_of(begin, out_.standard_strings_);
    for (;;) {
      const std::size_t end = source_.quoted_end(open, escapes);
      if (end == npos) return add_unterminated(begin);
      open = source_.continuation(end);
      if (open == npos) return add(TokenKind::string, begin, end);
    }
  }

  std::size_t scan_dollar(std::size_t begin) {
    if (is_a(source_.at(begin + 1), digit)) {
      return add_as_written(TokenKind::parameter, begin, with_junk(source_.skip(begin + 1, digit)));
    }
    const std::size_t tag_end = source_.skip(begin + 1, letter | digit);
    if (source_.at(tag_end) != '$') return add_stray_byte(begin);
    const std::string_view delimiter = text_.substr(begin, tag_end + 1 - begin);
    const std::size_t close = text_.find(delimiter, tag_end + 1);
    return close == npos ? add_unterminated(begin) : add(TokenKind::string, begin, close + delimiter.size());
  }

  std::size_t scan_number(std::size_t begin) {
    return add(TokenKind::number, begin, with_junk(source_.number_end(begin)));
  }

  // Letters that follow digits stay in the token, so that no part of 0x1F reaches a shape.
  std::size_t with_junk(std::size_t end) {
    if (!is_a(source_.at(end), letter)) return end;
    flag_if(true);
    return source_.skip(end, letter | digit);
  }

  std::size_t scan_punctuation(std::size_t begin) {
    const bool pair = source_.has_pair(begin, ':', ':') || source_.has_pair(begin, ':', '=') ||
                      source_.has_pair(begin, '.', '.');
    return add_as_written(TokenKind::symbol, begin, begin + (pair ? 2 : 1));
  }

  // Trailing signs are tokens of their own, so that a=-1 works. Adding them all here keeps +-+-+- linear.
  std::size_t scan_operator(std::size_t begin) {
    std::size_t run_end = begin;
    bool keeps_signs = false;
    for (; is_a(source_.at(run_end), operator_char) && !source_.starts_comment(run_end); ++run_end) {
      keeps_signs = keeps_signs || is_a(text_[run_end], nonstandard_operator_char);
    }
    std::size_t end = run_end;
    while (!keeps_signs && end > begin + 1 && is_sign(text_[end - 1])) --end;
    flag_if(end - begin > max_name_bytes);
    add_as_written(TokenKind::symbol, begin, end);
    for (; end < run_end; ++end) add_as_written(TokenKind::symbol, end, end + 1);
    return run_end;
  }

  std::size_t skip_comment(std::size_t begin) {
    const std::size_t end = text_[begin] == '-' ? source_.line_end(begin) : source_.block_comment_end(begin);
    return end == npos ? add_unterminated(begin) : end;
  }

  void flag_if(bool irregular) { out_.irregular_ = out_.irregular_ || irregular; }
  void spell(char c) { out_.spellings_ += c; }
  std::size_t spelled() const { return out_.spellings_.size() - spelling_begin_; }

  // The token's spelling is whatever was spelled since the one before.
  std::size_t add(TokenKind kind, std::size_t begin, std::size_t end) {
    out_.tokens_.push_back({static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end),
                            static_cast<std::uint32_t>(spelling_begin_),
                            static_cast<std::uint32_t>(spelled()), kind});
    spelling_begin_ = out_.spellings_.size();
    return end;
  }

  std::size_t add_as_written(TokenKind kind, std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) spell(text_[i]);
    return add(kind, begin, end);
  }

  std::size_t add_name(TokenKind kind, std::size_t begin, std::size_t end) {
    if (spelled() > max_name_bytes) {
      std::size_t cut = spelling_begin_ + max_name_bytes;
      while (cut > spelling_begin_ && (static_cast<unsigned char>(out_.spellings_[cut]) & 0xC0U) == 0x80U)
        --cut;
      out_.spellings_.resize(cut);
    }
    return add(kind, begin, end);
  }

  std::size_t add_unterminated(std::size_t begin) {
    flag_if(true);
    return add(TokenKind::string, begin, text_.size());
  }

  std::size_t add_stray_byte(std::size_t begin) {
    flag_if(true);
    return add_as_written(TokenKind::symbol, begin, begin + 1);
  }

  Tokens& out_;
  std::string_view text_;
  Source source_;
  std::size_t spelling_begin_ = 0;
};

void Tokens::scan(std::string_view text, bool standard_strings) {
  if (text.size() > std::numeric_limits<std::uint32_t>::max())
    throw std::length_error("SQL text exceeds 4 GiB");
  text_ = text;
  standard_strings_ = standard_strings;
  // A NUL ends the text for PostgreSQL, even inside a string or a comment.
  irregular_ = text.contains('\0');
  tokens_.clear();
  spellings_.clear();
  Scanner(*this).run();
}

std::size_t Tokens::at_offset(std::size_t offset) const {
  return std::ranges::lower_bound(tokens_, offset, {},
                                  [](const Token& token) -> std::size_t { return token.begin; }) -
         tokens_.begin();
}

std::size_t Tokens::closing(std::size_t open) const {
  if (!is(open, "(") && !is(open, "[")) return size();
  std::size_t depth = 0;
  for (std::size_t i = open; i < size(); ++i) {
    if (tokens_[i].kind != TokenKind::symbol) continue;
    const char c = text_[tokens_[i].begin];
    if (c == '(' || c == '[') ++depth;
    if ((c == ')' || c == ']') && --depth == 0) return i;
  }
  return size();
}

void Tokens::append_shape(std::string& out, std::size_t first, std::size_t last) const {
  for (std::size_t i = first; i < std::min(last, size()); ++i) {
    const Token& token = tokens_[i];
    if (i > first && tokens_[i - 1].end != token.begin) out += ' ';
    const bool is_boolean = (is(i, "true") || is(i, "false")) && !is(i - 1, "is") && !is(i - 2, "is");
    if (token.kind == TokenKind::string || token.kind == TokenKind::number || is_boolean) {
      out += '?';
    } else {
      out += source(i);
    }
  }
}

std::string Tokens::without_comments() const {
  const Source source(text_);
  std::string out(text_.size(), ' ');
  const auto keep = [&](std::size_t begin, std::size_t end) { text_.copy(&out[begin], end - begin, begin); };
  for (const Token& token : tokens_) {
    std::size_t begin = token.begin;
    if (token.kind == TokenKind::string && source.starts_quoted_string(begin)) {
      const Escapes escapes = source.escapes_of(begin, standard_strings_);
      for (std::size_t end = 0; (end = source.quoted_end(text_.find('\'', begin), escapes)) < token.end;) {
        keep(begin, end);
        out[end] = '\n';  // the next part continues the string only after a line break
        begin = source.continuation(end);
      }
    }
    keep(begin, token.end);
  }
  return out;
}

}  // namespace trias::policy
