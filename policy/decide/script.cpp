#include "policy/decide/script.hpp"

#include <algorithm>

#include "policy/sql/parser.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

void blank(std::string& text, std::size_t from, std::size_t to) {
  for (std::size_t at = from; at < std::min(to, text.size()); ++at) {
    if (text[at] != '\n') text[at] = ' ';
  }
}

// Blanks what is meant for psql, so that lines keep their numbers. Such text can open a string, so the lexer
// starts afresh after each piece, and is given more only as long as it finds none.
std::string sql_of(std::string_view script) {
  std::string text(script.starts_with(byte_order_mark) ? script.substr(byte_order_mark.size()) : script);
  for (std::size_t done = 0, window = 4096; done < text.size();) {
    const Tokens tokens(std::string_view(text).substr(done, window));
    std::size_t index = 0;
    const auto starts_data = [&] {
      return tokens.is(index, ";") && tokens.is(index - 1, "stdin") && tokens.is(index - 2, "from");
    };
    while (index < tokens.size() && !tokens.source(index).starts_with('\\') && !starts_data()) ++index;
    if (index == tokens.size()) {
      if (done + window >= text.size()) break;
      window *= 2;
      continue;
    }
    const std::size_t from = done + (starts_data() ? tokens[index].end : tokens[index].begin);
    const std::size_t last_line = starts_data() ? text.find("\n\\.", from) : from;
    done =
        last_line == std::string::npos ? text.size() : std::min(text.find('\n', last_line + 1), text.size());
    blank(text, from, done);
    window = 4096;
  }
  return text;
}

// Later statements will meet what this one makes.
void foresee(Node statement, const Plan& plan, Catalog& catalog) {
  if (statement.is("CreateFunctionStmt") && !plan.concern.empty()) {
    catalog.privileged.emplace(statement["funcname"].texts().back(), PrivilegedRoutine{.approved = true});
  }
  const std::string name(statement["relation"]["relname"].text());
  const auto known = catalog.relations.find(name);
  if (statement["renameType"].text() == "OBJECT_TABLE" && known != catalog.relations.end()) {
    Relation renamed = known->second;
    renamed.name = statement["newname"].text();
    catalog.protected_names.insert(renamed.name);
    catalog.relations.emplace(statement["newname"].text(), std::move(renamed));
  }
  if (!statement.is("CreateStmt") || known != catalog.relations.end()) return;
  for (const TableRule* rule : catalog.rules) {
    if (rule->name.name != name) continue;
    const char kind = statement["partspec"] ? 'p' : 'r';
    catalog.relations.emplace(name, Relation{.schema = rule->name.schema,
                                             .name = name,
                                             .kind = kind,
                                             .labelled = rule->rows.has_value(),
                                             .rule = rule});
  }
}

}  // namespace

Schemas protected_schemas(const Catalog& catalog) {
  Schemas schemas;
  for (const auto& [name, relation] : catalog.relations) schemas.emplace(name, relation.schema);
  return schemas;
}

std::vector<ScriptNeed> script_needs(std::string_view script, const Context& context) {
  const std::string text = sql_of(script);
  std::vector<ScriptNeed> needs;
  int line = 1;
  std::size_t counted = 0;
  const auto line_at = [&](std::size_t offset) {
    line +=
        static_cast<int>(std::ranges::count(std::string_view(text).substr(counted, offset - counted), '\n'));
    counted = offset;
    return line;
  };
  // The copy's by_oid still points into the original, which outlives it.
  Catalog foreseen = context.catalog != nullptr ? *context.catalog : Catalog();
  for (auto& [name, relation] : foreseen.relations) relation.fault.clear();
  Context later = context;
  if (context.catalog != nullptr) later.catalog = &foreseen;
  try {
    const Tokens whole(text);
    const ParseTree tree(whole);
    const std::vector<Node> statements = tree.statements();
    const std::vector<std::string_view> sources = tree.sources();
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const Tokens written(sources[index]);
      const std::string plain = written.irregular() ? with_plain_names(written) : std::string(sources[index]);
      const Plan plan = decide(Tokens(plain), later);
      foresee(statements[index], plan, foreseen);
      if (plan.concern.empty()) continue;
      const std::string_view sql = sources[index].substr(written[0].begin);
      needs.push_back({line_at(sql.data() - text.data()), plan.concern, plan.digest,
                       plan.roles ? plan.shape : std::string(sql), plan.approved});
    }
  } catch (const Refusal& refusal) {
    const Place place = refusal.offset && needs.empty() ? Place{line_at(*refusal.offset), 1} : Place{};
    throw PolicyError("the SQL script", {{place, refusal.what(), refusal.hint}});
  }
  return needs;
}

}  // namespace trias::policy
