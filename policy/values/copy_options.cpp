#include "policy/values/copy_options.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "policy/refusal.hpp"
#include "policy/sql/syntax.hpp"

namespace trias::policy {
namespace {

// Each option's argument, which may be an absent node.
using Given = std::map<std::string_view, Node>;

void require(bool holds, const char* sqlstate, const std::string& message) {
  if (!holds) throw Refusal(sqlstate, message);
}

bool has(std::string_view text, char c) { return text.contains(c); }

Given given_options(Node copy_statement) {
  Given given;
  for (const Node option : copy_statement["options"].items()) {
    const std::string_view name = option["defname"].text();
    if (name == "convert_selectively") {
      throw unsupported("convert_selectively can't be used with an encrypted column",
                        "Leave the option out.");
    }
    require(is_one_of(name, {"format", "freeze", "delimiter", "null", "header", "quote", "escape",
                             "force_quote", "force_not_null", "force_null", "encoding"}),
            "42601", fmt::format(R"(option "{}" not recognized)", name));
    require(given.emplace(name, option["arg"]).second, "42601", "conflicting or redundant options");
  }
  return given;
}

std::optional<std::string> text_option(const Given& given, std::string_view name) {
  const auto found = given.find(name);
  if (found == given.end()) return std::nullopt;
  require(static_cast<bool>(found->second), "42601", fmt::format("{} requires a parameter", name));
  if (!found->second.is("String")) {
    throw unsupported(fmt::format("with an encrypted column, COPY's {} must be a string", name),
                      "Put it in single quotes.");
  }
  return std::string(found->second.text());
}

bool flag_option(const Given& given, std::string_view name, bool is_from) {
  const auto found = given.find(name);
  if (found == given.end()) return false;
  const Node argument = found->second;
  if (!argument) return true;
  if (argument.is("Boolean")) return argument["boolval"].flag();
  if (argument.is("Integer") && argument["ival"].integer() <= 1) return argument["ival"].integer() == 1;
  const std::string word = absl::AsciiStrToLower(std::string(argument.text()));
  if (name == "header" && word == "match") {
    require(is_from, "0A000", R"(cannot use "match" with HEADER in COPY TO)");
    return true;
  }
  require(is_one_of(word, {"true", "on", "false", "off"}), "42601",
          fmt::format("{} requires a Boolean value", name));
  return is_one_of(word, {"true", "on"});
}

CopyFormat format_option(const Given& given) {
  const std::string name = text_option(given, "format").value_or("text");
  require(is_one_of(name, {"text", "csv", "binary"}), "22023",
          fmt::format(R"(COPY format "{}" not recognized)", name));
  return name == "text" ? CopyFormat::text : name == "csv" ? CopyFormat::csv : CopyFormat::binary;
}

void check_encoding(const Given& given) {
  std::string name = absl::AsciiStrToLower(text_option(given, "encoding").value_or("utf8"));
  std::erase_if(name, [](char c) { return !absl::ascii_isalnum(c); });
  if (is_one_of(name, {"utf8", "unicode"})) return;
  throw unsupported("COPY of an encrypted column needs the encoding UTF8",
                    "Convert the data, as with iconv.");
}

char character_option(const Given& given, std::string_view name, char otherwise) {
  const std::string text = text_option(given, name).value_or(std::string(1, otherwise));
  require(text.size() == 1, "0A000", fmt::format("COPY {} must be a single one-byte character", name));
  return text.front();
}

void require_csv(const Given& given, std::string_view name, CopyFormat format) {
  require(format == CopyFormat::csv || !given.contains(name), "0A000",
          fmt::format("COPY {} available only in CSV mode", name));
}

void read_separators(const Given& given, CopyOptions& options) {
  const bool is_csv = options.format == CopyFormat::csv;
  require(options.format != CopyFormat::binary || (!given.contains("delimiter") && !given.contains("null")),
          "42601", "cannot specify DELIMITER or NULL in BINARY mode");
  options.delimiter = character_option(given, "delimiter", is_csv ? ',' : '\t');
  options.null = text_option(given, "null").value_or(is_csv ? "" : "\\N");
  const char delimiter = options.delimiter;
  require(!has("\r\n", delimiter), "22023", "COPY delimiter cannot be newline or carriage return");
  require(!has(options.null, '\r') && !has(options.null, '\n'), "22023",
          "COPY null representation cannot use newline or carriage return");
  require(
      is_csv || !(has("\\.", delimiter) || absl::ascii_islower(delimiter) || absl::ascii_isdigit(delimiter)),
      "22023", fmt::format(R"(COPY delimiter cannot be "{}")", delimiter));
  require(options.format != CopyFormat::binary || !options.header, "0A000",
          "cannot specify HEADER in BINARY mode");
  require_csv(given, "quote", options.format);
  options.quote = character_option(given, "quote", '"');
  require(!is_csv || delimiter != options.quote, "22023", "COPY delimiter and quote must be different");
  require_csv(given, "escape", options.format);
  options.escape = character_option(given, "escape", options.quote);
  require(!has(options.null, delimiter), "0A000", "COPY delimiter must not appear in the NULL specification");
  require(!is_csv || !has(options.null, options.quote), "0A000",
          "CSV quote character must not appear in the NULL specification");
  if (has("\r\n", options.quote) || has("\r\n", options.escape)) {
    throw unsupported("with an encrypted column, COPY's quote and escape can't be line ends",
                      "Choose another character.");
  }
}

std::vector<bool> columns_option(const Given& given, std::string_view name, CopyFormat format, bool is_from,
                                 const std::vector<std::string>& column_names) {
  std::vector<bool> chosen(column_names.size());
  const auto found = given.find(name);
  if (found == given.end()) return chosen;
  const bool is_all = name == "force_quote" && found->second.is("A_Star");
  require(is_all || found->second.is("List"), "22023",
          fmt::format(R"(argument to option "{}" must be a list of column names)", name));
  require_csv(given, name, format);
  require(is_from == (name != "force_quote"), "0A000",
          fmt::format("COPY {} only available using COPY {}", name, is_from ? "TO" : "FROM"));
  if (is_all) return std::vector<bool>(column_names.size(), true);
  for (const std::string& column : found->second.texts()) {
    const std::size_t index = std::ranges::find(column_names, column) - column_names.begin();
    require(index < chosen.size(), "42P10",
            fmt::format(R"({} column "{}" not referenced by COPY)", absl::AsciiStrToUpper(std::string(name)),
                        column));
    require(!chosen[index], "42701", fmt::format(R"(column "{}" specified more than once)", column));
    chosen[index] = true;
  }
  return chosen;
}

}  // namespace

CopyOptions read_copy_options(Node copy_statement, const std::vector<std::string>& column_names) {
  const Given given = given_options(copy_statement);
  const bool is_from = copy_statement["is_from"].flag();
  CopyOptions options;
  options.format = format_option(given);
  options.header = flag_option(given, "header", is_from);
  flag_option(given, "freeze", is_from);
  check_encoding(given);
  read_separators(given, options);
  options.force_quote = columns_option(given, "force_quote", options.format, is_from, column_names);
  options.force_not_null = columns_option(given, "force_not_null", options.format, is_from, column_names);
  options.force_null = columns_option(given, "force_null", options.format, is_from, column_names);
  return options;
}

}  // namespace trias::policy
