#include "policy/sql/parser.hpp"

#include <fmt/core.h>
#include <pg_query.h>

#include <memory>

#include "policy/refusal.hpp"
#include "policy/sql/edits.hpp"

// libpg_query 4 has no option for these settings of the engine's scanner, but exports them.
extern "C" {
extern __thread bool standard_conforming_strings;
extern __thread bool escape_string_warning;
}

static_assert(PG_VERSION_NUM / 10000 == 15, "each new kind of statement needs a decision in policy/decide");

namespace trias::policy {
namespace {

void check_limits(const Tokens& tokens) {
  if (tokens.text().size() > max_parsed_bytes) {
    throw Refusal("54000", fmt::format("the statement is longer than {} MiB", max_parsed_bytes >> 20),
                  "Send large values as parameters, or with COPY.");
  }
  if (tokens.nesting() > max_nesting) {
    throw Refusal("54001", fmt::format("the statement nests more than {} levels deep", max_nesting),
                  "Split it, or flatten its chains of operators, joins and set operations.");
  }
}

Document parse(const Tokens& tokens) {
  check_limits(tokens);
  standard_conforming_strings = tokens.standard_strings();
  escape_string_warning = false;
  PgQueryParseResult result = pg_query_parse(tokens.without_comments().c_str());
  const auto release = [](PgQueryParseResult* owned) { pg_query_free_parse_result(*owned); };
  const std::unique_ptr<PgQueryParseResult, decltype(release)> guard(&result, release);
  if (result.error == nullptr) return Document(result.parse_tree);

  Refusal refusal("42601", result.error->message);
  if (result.error->cursorpos > 0) refusal.offset = byte_offset(tokens.text(), result.error->cursorpos - 1);
  throw refusal;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

std::string spelled_out(std::string_view escaped_name, bool standard_strings) {
  const std::string query = fmt::format("SELECT {}", escaped_name);
  const ParseTree tree{Tokens(query, standard_strings)};
  const Node target = tree.statements().at(0)["targetList"].items().at(0);
  std::string quoted = "\"";
  for (const char letter : target["val"]["fields"].items().at(0).text())
    quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

ParseTree::ParseTree(const Tokens& tokens) : text_(tokens.text()), document_(parse(tokens)) {}

std::vector<Node> ParseTree::statements() const {
  std::vector<Node> nodes = document_.root()["stmts"].items();
  for (Node& node : nodes) node = node["stmt"];
  return nodes;
}

std::vector<std::string_view> ParseTree::sources() const {
  std::vector<std::string_view> texts;
  for (const Node& raw : document_.root()["stmts"].items()) {
    const auto length = static_cast<std::size_t>(raw["stmt_len"].integer());
    texts.push_back(
        text_.substr(raw["stmt_location"].integer(), length == 0 ? std::string_view::npos : length));
  }
  return texts;
}

std::string with_plain_names(const Tokens& tokens) {
  const ParseTree checked(tokens);
  const auto characters = [](std::string_view text) { return character_offset(text, text.size()); };
  std::string text;
  std::size_t done = 0;
  for (std::size_t first = 0; first < tokens.size(); ++first) {
    if (!tokens.has_kind(first, TokenKind::quoted_name) || tokens.source(first)[0] == '"') continue;
    const std::size_t last = tokens.is(first + 1, "uescape") ? first + 2 : first;
    const std::string_view name =
        tokens.text().substr(tokens[first].begin, tokens[last].end - tokens[first].begin);
    text += tokens.text().substr(done, tokens[first].begin - done);
    const bool could_run_on = !text.empty() && text.find_last_of(" \t\r\n(,.") != text.size() - 1;
    const std::string plain = (could_run_on ? " " : "") + spelled_out(name, tokens.standard_strings());
    // It is at least as much shorter as U& is long. Filling its place keeps errors' positions true.
    text.append(plain).append(characters(name) - characters(plain), ' ');
    done = tokens[last].end;
  }
  return text.append(tokens.text().substr(done));
}

}  // namespace trias::policy
