// Bounds the depth of a parse tree from its tokens. libpg_query writes trees recursively, and its parser
// builds left-deep chains such as 1+1+1 without any limit.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "policy/sql/lexer.hpp"

namespace trias::policy {
namespace {

// Besides symbols, these are all the words that can wrap the expression beside them in another node.
constexpr std::array<std::string_view, 12> operator_words = {"at",  "between", "collate",  "ilike",
                                                             "in",  "is",      "isnull",   "like",
                                                             "not", "notnull", "operator", "similar"};
constexpr std::array<std::string_view, 4> combining_words = {"except", "intersect", "join", "union"};
constexpr std::array<std::string_view, 5> separating_words = {"and", "else", "or", "then", "when"};

bool among(const auto& words, std::string_view word) { return std::ranges::find(words, word) != words.end(); }

// The inside of a pair of brackets, of a CASE, or of the whole text: statements, made of list items.
// Any operator of an item may sit above its deepest bracket, and any join or UNION above the deepest item.
struct Level {
  bool is_case = false;
  bool awaits_and = false;  // of a BETWEEN
  std::uint32_t operators = 0;
  std::uint32_t deepest_inner = 0;
  std::uint32_t combinations = 0;
  std::uint32_t deepest_item = 0;
  std::uint32_t deepest_statement = 0;

  void end_item() {
    deepest_item = std::max(deepest_item, operators + deepest_inner);
    operators = deepest_inner = 0;
  }
  void end_statement() {
    end_item();
    deepest_statement = std::max(deepest_statement, combinations + deepest_item);
    combinations = deepest_item = 0;
  }
};

class Gauge {
 public:
  explicit Gauge(const Tokens& tokens) : tokens_(tokens) {}

  std::size_t measure() {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      if (tokens_.has_kind(i, TokenKind::symbol)) take_symbol(tokens_.spelling(i));
      // After a dot, any keyword is a plain name.
      if (tokens_.has_kind(i, TokenKind::word) && !tokens_.is(i - 1, ".")) take_word(i);
    }
    while (!outer_.empty()) close();
    level_.end_statement();
    return level_.deepest_statement + most_bodies_;
  }

 private:
  void take_symbol(std::string_view symbol) {
    if (symbol == "(" || symbol == "[") {
      open(false);
    } else if (symbol == ")" || symbol == "]") {
      close_cases();
      if (!outer_.empty()) close();
    } else if (symbol == ",") {
      close_cases();
      level_.end_item();
    } else if (symbol == ";") {
      close_cases();
      level_.end_statement();
    } else if (symbol != ".") {
      ++level_.operators;
    }
  }

  void take_word(std::size_t index) {
    const std::string_view word = tokens_.spelling(index);
    if (word == "case") {
      open(true);
    } else if (word == "end") {
      take_end(index);
    } else if (opens_body(index)) {
      most_bodies_ = std::max(most_bodies_, ++bodies_);
    } else if (word == "and" && level_.awaits_and) {
      level_.awaits_and = false;
    } else if (among(separating_words, word)) {
      level_.end_item();
    } else if (among(combining_words, word)) {
      ++level_.combinations;
    } else if (among(operator_words, word)) {
      ++level_.operators;
      level_.awaits_and = level_.awaits_and || word == "between";
    }
  }

  // The grammar lets a routine's body define another routine, with no brackets between them.
  bool opens_body(std::size_t index) const {
    return tokens_.is(index, "atomic") && tokens_.is(index - 1, "begin");
  }

  void take_end(std::size_t index) {
    if (level_.is_case) {
      close();
    } else if (bodies_ > 0 && (tokens_.is(index - 1, ";") || opens_body(index - 1))) {
      --bodies_;
    }
  }

  void open(bool is_case) {
    outer_.push_back(level_);
    level_ = {.is_case = is_case};
  }

  void close() {
    Level inner = level_;
    level_ = outer_.back();
    outer_.pop_back();
    // A join or UNION seems to be inside a CASE only when that CASE was a column label.
    if (inner.is_case) level_.combinations += std::exchange(inner.combinations, 0);
    inner.end_statement();
    level_.deepest_inner = std::max(level_.deepest_inner, inner.deepest_statement + 1);
  }

  // A CASE that is still open at a comma, semicolon or closing bracket was a column label.
  void close_cases() {
    while (level_.is_case) close();
  }

  const Tokens& tokens_;
  Level level_;
  std::vector<Level> outer_;
  std::size_t bodies_ = 0;
  std::size_t most_bodies_ = 0;
};

}  // namespace

std::size_t Tokens::nesting() const { return Gauge(*this).measure(); }

}  // namespace trias::policy
