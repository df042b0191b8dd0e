#include "policy/watch/condition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "policy/refusal.hpp"
#include "policy/sql/parser.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

constexpr std::size_t max_condition_nesting = 100;

Refusal beyond_comparisons(std::string_view what) {
  return unsupported(
      fmt::format("a condition can't have {}", what),
      "It compares columns and constants with =, <>, <, >, IN, BETWEEN, LIKE, IS NULL, AND, OR and "
      "NOT, and may call lower, upper, length and now.");
}

std::string apply_operator(std::string_view left, std::string_view symbol, std::string_view right) {
  return fmt::format("({} OPERATOR(pg_catalog.{}) {})", left, symbol, right);
}

bool names_column(const std::string& sql) { return sql.contains('\0'); }

class Printer {
 public:
  Printer(const Tokens& tokens, NameSet& columns) : tokens_(tokens), columns_(columns) {}

  std::string print(Node node) {
    if (node.is("ColumnRef")) return column(node);
    if (node.is("A_Const")) return constant(node);
    if (node.is("A_Expr")) return operation(node);
    if (node.is("TypeCast")) return cast(node);
    if (node.is("FuncCall")) return call(node);
    if (node.is("BoolExpr")) return connective(node);
    if (node.is("NullTest") || node.is("BooleanTest")) {
      const std::string test(node[node.is("NullTest") ? "nulltesttype" : "booltesttype"].text());
      return fmt::format("({} {})", print(node["arg"]), boost::algorithm::replace_all_copy(test, "_", " "));
    }
    if (node.is("SQLValueFunction")) {
      const std::string_view name = tokens_.spelling(token_of(tokens_, node));
      // SET ROLE would change these, and with them the verdict.
      if (is_one_of(name, {"session_user", "current_user", "user", "current_role"})) return "SESSION_USER";
      if (is_one_of(name, {"current_date", "current_timestamp", "localtime", "localtimestamp"}))
        return std::string(name);
    }
    throw beyond_comparisons(node.is("SubLink") ? "a subquery" : "this kind of expression");
  }

 private:
  std::vector<std::string> print_all(Node list) {
    const std::vector<Node> items = list.items();
    std::vector<std::string> texts(items.size());
    std::ranges::transform(items, texts.begin(), [&](Node item) { return print(item); });
    return texts;
  }

  std::string column(Node node) {
    const std::vector<Node> fields = node["fields"].items();
    if (fields.size() != 1 || fields[0].is("A_Star"))
      throw beyond_comparisons("a column's name with a prefix");
    return '\0' + *columns_.emplace(fields[0].text()).first + '\0';
  }

  std::string constant(Node node) const {
    if (node["isnull"].flag()) return "NULL";
    if (node["boolval"]) return node["boolval"]["boolval"].flag() ? "true" : "false";
    if (node["sval"]) return quote_literal(node["sval"]["sval"].text());
    if (node["fval"]) return fmt::format("({})", node["fval"]["fval"].text());
    if (!node["ival"]) throw beyond_comparisons("a bit string");
    // The parse tree leaves out a negative integer's value.
    std::string digits;
    for (std::size_t token = token_of(tokens_, node); token < tokens_.size(); ++token) {
      if (tokens_.is(token, "-")) digits += "- ";
      if (tokens_.has_kind(token, TokenKind::number))
        return fmt::format("({}{})", digits, tokens_.source(token));
    }
    throw beyond_comparisons("this constant");
  }

  std::string cast(Node node) {
    const std::string value = print(node["arg"]);
    const std::vector<std::string> type = node["typeName"]["names"].texts();
    if (names_column(value) || node["typeName"]["typmods"] || node["typeName"]["arrayBounds"] ||
        (type.size() > 1 && type[0] != "pg_catalog") || type.back().starts_with("reg"))
      throw beyond_comparisons("a cast, other than of a constant to a plain built-in type");
    return fmt::format("CAST({} AS pg_catalog.{})", value, quote_name(type.back()));
  }

  std::string call(Node node) {
    const std::vector<std::string> name = node["funcname"].texts();
    const std::vector<std::string> arguments = print_all(node["args"]);
    if (name.size() != 1 || !is_one_of(name[0], {"lower", "upper", "length", "now"}) ||
        arguments.size() > 1 || node["over"] || node["agg_filter"])
      throw beyond_comparisons("a call of " + display_name(name.back()));
    return fmt::format("pg_catalog.{}({})", name[0], fmt::join(arguments, ""));
  }

  std::string connective(Node node) {
    const std::string_view kind = node["boolop"].text();
    const std::vector<std::string> parts = print_all(node["args"]);
    if (kind == "NOT_EXPR") return fmt::format("(NOT {})", parts.at(0));
    return fmt::format("({})", fmt::join(parts, kind == "AND_EXPR" ? " AND " : " OR "));
  }

  std::string operation(Node node) {
    const std::string_view kind = node["kind"].text();
    const std::string symbol = node["name"].texts().back();
    if (!node["lexpr"]) throw beyond_comparisons("the prefix operator " + symbol);
    const std::string left = print(node["lexpr"]);
    if (kind == "AEXPR_IN") {
      std::vector<std::string> tests = print_all(node["rexpr"]);
      for (std::string& test : tests) test = apply_operator(left, symbol, test);
      return fmt::format("({})", fmt::join(tests, symbol == "=" ? " OR " : " AND "));
    }
    if (kind == "AEXPR_BETWEEN" || kind == "AEXPR_NOT_BETWEEN") {
      const std::vector<std::string> bounds = print_all(node["rexpr"]);
      return fmt::format("({}({} AND {}))", kind == "AEXPR_BETWEEN" ? "" : "NOT ",
                         apply_operator(left, ">=", bounds.at(0)), apply_operator(left, "<=", bounds.at(1)));
    }
    if (!is_one_of(kind, {"AEXPR_OP", "AEXPR_LIKE", "AEXPR_ILIKE"}))
      throw beyond_comparisons("this kind of comparison");
    const std::string right = print(node["rexpr"]);
    check_operands(symbol, left + right, node["rexpr"]);
    return apply_operator(left, symbol, right);
  }

  static void check_operands(const std::string& symbol, const std::string& operands, Node right) {
    if (is_one_of(symbol, {"~~", "~~*", "!~~", "!~~*"})) {
      const std::string_view pattern = right["sval"]["sval"].text();
      const std::size_t escapes = pattern.size() - (pattern.find_last_not_of('\\') + 1);
      if (!right["sval"] || escapes % 2 == 1)
        throw beyond_comparisons("a pattern that is no constant, or that ends in an escape");
    } else if (is_one_of(symbol, {"+", "-", "*"})) {
      if (names_column(operands)) throw beyond_comparisons("arithmetic on a column");
    } else if (!is_one_of(symbol, {"=", "<>", "<", "<=", ">", ">=", "->", "->>", "@>", "<@"})) {
      throw beyond_comparisons("the operator " + symbol);
    }
  }

  const Tokens& tokens_;
  NameSet& columns_;
};

}  // namespace

Condition::Condition(std::string_view text) : template_("true") {
  if (text.empty()) return;
  const std::string query = fmt::format("SELECT WHERE {}", text);
  const Tokens tokens(query);
  if (text.size() > max_condition_bytes || tokens.nesting() > max_condition_nesting) {
    throw Refusal("54000", fmt::format("a condition has at most {} KiB and {} levels of nesting",
                                       max_condition_bytes >> 10, max_condition_nesting));
  }
  const ParseTree tree(tokens);
  const Node select = tree.statements().at(0);
  bool is_alone = tree.statements().size() == 1;
  select.for_each_child([&](std::string_view field, Node) {
    is_alone = is_alone && is_one_of(field, {"whereClause", "limitOption", "op"});
  });
  if (!is_alone) throw beyond_comparisons("anything after its expression");
  template_ = Printer(tokens, columns_).print(select["whereClause"]);
}

std::string Condition::sql(const std::function<std::string(const std::string&)>& value_of) const {
  std::string text;
  bool is_column = false;
  for (std::size_t start = 0; start <= template_.size(); is_column = !is_column) {
    const std::size_t end = std::min(template_.find('\0', start), template_.size());
    const std::string piece = template_.substr(start, end - start);
    text += is_column ? value_of(piece) : piece;
    start = end + 1;
  }
  return text;
}

}  // namespace trias::policy
