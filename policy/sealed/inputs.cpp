#include "policy/sealed/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>

#include "policy/sql/parser.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy {
namespace {

std::uint32_t type_named(std::string_view name) {
  using namespace type_oid;
  static const std::map<std::string_view, std::uint32_t> types{
      {"bool", boolean},        {"bytea", bytea},
      {"int2", int2},           {"int4", int4},
      {"int8", int8},           {"text", text},
      {"varchar", varchar},     {"bpchar", bpchar},
      {"numeric", numeric},     {"float4", float4},
      {"float8", float8},       {"date", date},
      {"timestamp", timestamp}, {"timestamptz", timestamptz},
      {"uuid", uuid},           {"json", json},
      {"jsonb", jsonb}};
  const auto found = types.find(name);
  return found == types.end() ? 0 : found->second;
}

std::int32_t typmod_of(std::uint32_t type, const std::vector<Node>& modifiers) {
  if (modifiers.empty()) return -1;
  const auto number = [&](std::size_t index) {
    return index < modifiers.size()
               ? static_cast<std::int32_t>(modifiers[index]["ival"]["ival"].integer()) & 0xFFFFFF
               : 0;
  };
  if (type == type_oid::numeric) return ((number(0) & 0x7FFF) << 16 | number(1)) + values::typmod_bias;
  return number(0) + (type == type_oid::varchar || type == type_oid::bpchar ? values::typmod_bias : 0);
}

// A negative number is one node, but its sign and any brackets are tokens of their own.
Span literal_span(const Tokens& tokens, Node literal) {
  Span span{token_of(tokens, literal)};
  int depth = 0;
  for (span.end = span.first; is_one_of(tokens, span.end, {"-", "("}); ++span.end)
    depth += tokens.is(span.end, "(") ? 1 : 0;
  span.end += 1 + depth;
  return span;
}

// N'text' is one token, which PostgreSQL parses as a cast to character.
bool is_national(const Tokens& tokens, std::size_t token) {
  return tokens.has_kind(token, TokenKind::string) &&
         is_one_of(tokens.source(token).substr(0, 1), {"n", "N"});
}

bool is_national(const Tokens& tokens, Node input) {
  return input.is("TypeCast") && is_national(tokens, token_of(tokens, input["typeName"]));
}

std::string string_value(const Tokens& tokens, std::size_t token) {
  const std::string_view source = tokens.source(token).substr(is_national(tokens, token) ? 1 : 0);
  if (source.starts_with('\'') && source.find_first_of("\\\n\r") == std::string_view::npos)
    return boost::replace_all_copy(std::string(source.substr(1, source.size() - 2)), "''", "'");
  const std::string query = fmt::format("SELECT {}", source);
  const Tokens alone(query, tokens.standard_strings());
  const ParseTree tree(alone);
  const Node value = tree.statements().at(0)["targetList"].items().at(0)["val"]["sval"];
  if (!value || tokens.is(token + 1, "uescape"))
    throw unsupported("this kind of literal can't be stored in an encrypted column",
                      "Write a plain string, or use a parameter.");
  return std::string(value["sval"].text());
}

std::size_t parameter_number(const Tokens& tokens, std::size_t token) {
  const std::string_view digits = tokens.spelling(token).substr(1);
  std::uint16_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (number == 0) throw Refusal("42P02", fmt::format("there is no parameter ${}", digits));
  return number;
}

}  // namespace

bool is_input(Node node) {
  const Node value = node.is("TypeCast") ? node["arg"] : node;
  return value.is("A_Const") || value.is("ParamRef");
}

SealedColumn sealed_column(const Field& field) {
  return {field.sealed->value_type, field.sealed->slot->size, field.sealed->slot->key,
          field.is_masked ? field.sealed->rule->mask : std::nullopt};
}

ValueType Inputs::type_of(Node cast) {
  const Node name = cast["typeName"];
  const std::vector<std::string> parts = name["names"].texts();
  const std::uint32_t type = type_named(parts.back());
  if (type == 0 || name["arrayBounds"] || (parts.size() > 1 && parts[0] != "pg_catalog")) {
    throw unsupported(fmt::format("a value for an encrypted column can't be cast to {}", parts.back()),
                      "Cast it to the column's type, or not at all.");
  }
  if (name["typmods"]) rewrite_.depends_on_literals = true;
  return {type, typmod_of(type, name["typmods"].items())};
}

Casts Inputs::take_cast(Node cast, Casts outer) {
  outer.insert(outer.begin(), type_of(cast));
  const Span span = type_span(rewrite_.tokens, cast["typeName"]);
  rewrite_.edits.replace(span.first, span.end, "pg_catalog.bytea");
  return outer;
}

void Inputs::seal(Node input, SealedInput use) {
  if (is_national(rewrite_.tokens, input)) return add(input["typeName"], std::move(use), std::nullopt, false);
  if (!input.is("TypeCast")) return add(input, std::move(use), std::nullopt, false);
  use.casts = take_cast(input, use.casts);
  add(input["arg"], std::move(use), std::nullopt, true);
}

void Inputs::repeat(Node input, SealedInput use, const Reference& reference) {
  const std::size_t first = token_of(rewrite_.tokens, reference.node);
  const Span place{first, first + 2 * reference.length - 1};
  if (is_national(rewrite_.tokens, input)) return add(input["typeName"], std::move(use), place, false);
  if (input.is("TypeCast")) use.casts.insert(use.casts.begin(), type_of(input));
  add(input.is("TypeCast") ? input["arg"] : input, std::move(use), place, false);
}

void Inputs::add(Node value, SealedInput use, std::optional<Span> place, bool is_typed) {
  const Span source = literal_span(rewrite_.tokens, value);
  if (value.is("ParamRef")) {
    parameters_.push_back({std::move(use), source.first, place.value_or(source)});
  } else if (!value["isnull"].flag()) {
    sealing_.literals.push_back({std::move(use), source, place.value_or(source), is_typed});
  } else if (!is_typed) {
    rewrite_.edits.replace(place.value_or(source).first, place.value_or(source).end,
                           "NULL::pg_catalog.bytea");
  }
}

void Inputs::number_parameters() {
  if (parameters_.empty()) return;
  const Tokens& tokens = rewrite_.tokens;
  std::set<std::size_t> sealed_tokens;
  for (const ParameterUse& parameter : parameters_) sealed_tokens.insert(parameter.place.first);
  std::set<std::size_t> taken;
  for (std::size_t token = 0; token < tokens.size(); ++token) {
    if (!tokens.has_kind(token, TokenKind::parameter)) continue;
    const std::size_t number = parameter_number(tokens, token);
    sealing_.parameter_count = std::max(sealing_.parameter_count, number);
    if (!sealed_tokens.contains(token)) taken.insert(number);
  }
  std::size_t last = sealing_.parameter_count;
  for (ParameterUse& parameter : parameters_) {
    const std::size_t source = parameter_number(tokens, parameter.source);
    const std::size_t sent = taken.insert(source).second ? source : ++last;
    rewrite_.edits.replace(parameter.place.first, parameter.place.end, fmt::format("${}", sent));
    sealing_.parameters.push_back({std::move(parameter.use), source - 1, sent - 1});
  }
  if (last > UINT16_MAX)
    throw Refusal("54000", "with a copy for each encrypted column, the statement has over 65,535 parameters",
                  "Send fewer rows at a time.");
}

std::pair<std::string, std::uint32_t> read_literal(const Tokens& tokens, Span span) {
  bool is_negative = false;
  std::size_t token = span.first;
  for (; is_one_of(tokens, token, {"-", "("}); ++token) is_negative = is_negative != tokens.is(token, "-");
  if (tokens.has_kind(token, TokenKind::string))
    return {string_value(tokens, token), is_national(tokens, token) ? type_oid::bpchar : 0};
  if (!tokens.has_kind(token, TokenKind::number))
    return {std::string(tokens.spelling(token)), type_oid::boolean};
  std::string number = fmt::format("{}{}", is_negative ? "-" : "", tokens.source(token));
  std::int64_t whole = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), whole);
  std::uint32_t type = whole == static_cast<std::int32_t>(whole) ? type_oid::int4 : type_oid::int8;
  if (error != std::errc() || end != number.data() + number.size()) type = type_oid::numeric;
  return {std::move(number), type};
}

}  // namespace trias::policy
