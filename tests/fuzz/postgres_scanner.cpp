#include "tests/fuzz/postgres_scanner.hpp"

#include <pg_query.h>
#include <pg_query/pg_query.pb-c.h>

extern "C" __thread bool standard_conforming_strings;

namespace trias::fuzz {
namespace {

using policy::Tokens;

struct Span {
  std::size_t begin;
  std::size_t end;  // 0 where libpg_query doesn't report it
};

struct Reference {
  std::string error;
  std::vector<Span> spans;
};

std::vector<Span> spans_of(const PgQuery__ScanResult& scan, const std::string& text) {
  std::vector<Span> spans;
  for (std::size_t i = 0; i < scan.n_tokens; ++i) {
    const auto kind = scan.tokens[i]->token;
    if (kind == PG_QUERY__TOKEN__SQL_COMMENT || kind == PG_QUERY__TOKEN__C_COMMENT) continue;
    const std::size_t begin = scan.tokens[i]->start;
    // PostgreSQL makes a keyword of the N in N'text'.
    if (kind == PG_QUERY__TOKEN__NCHAR && text[begin + 1] == '\'') ++i;
    const bool has_end = kind != PG_QUERY__TOKEN__USCONST && kind != PG_QUERY__TOKEN__UIDENT;
    spans.push_back({begin, has_end ? static_cast<std::size_t>(scan.tokens[i]->end) : 0});
  }
  return spans;
}

Reference scan_with_postgres(const std::string& text, bool standard_strings) {
  standard_conforming_strings = standard_strings;
  const PgQueryScanResult result = pg_query_scan(text.c_str());
  standard_conforming_strings = true;
  Reference reference;
  if (result.error != nullptr) {
    reference.error = result.error->message;
  } else {
    auto* scan = pg_query__scan_result__unpack(nullptr, result.pbuf.len,
                                               reinterpret_cast<const std::uint8_t*>(result.pbuf.data));
    reference.spans = spans_of(*scan, text);
    pg_query__scan_result__free_unpacked(scan, nullptr);
  }
  pg_query_free_scan_result(result);
  return reference;
}

// PostgreSQL may still reject what a string holds; that moves no boundary.
bool agrees(const Tokens& tokens, const Reference& reference) {
  if (tokens.irregular()) return true;
  if (!reference.error.empty()) return reference.error.starts_with("invalid ");
  if (reference.spans.size() != tokens.size()) return false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Span span = reference.spans[i];
    if (span.begin != tokens[i].begin || (span.end != 0 && span.end != tokens[i].end)) return false;
  }
  return true;
}

// libpg_query itself departs from PostgreSQL here.
bool may_continue_after_comment(const Tokens& tokens) {
  const std::string blanked = tokens.without_comments();
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view source = tokens.source(i);
    if (source.contains("--") && blanked.substr(tokens[i].begin, source.size()) != source) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool agrees_with_postgres(const Tokens& tokens) {
  const auto agrees_on = [&](const std::string& text) {
    return agrees(tokens, scan_with_postgres(text, tokens.standard_strings()));
  };
  return (may_continue_after_comment(tokens) || agrees_on(std::string(tokens.text()))) &&
         agrees_on(tokens.without_comments());
}

}  // namespace trias::fuzz
