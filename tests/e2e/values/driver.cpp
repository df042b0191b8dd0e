// Lets the tests call policy/values. A request is a line of fields, and so is its reply: "ok" and the
// results, or "error" and an SQLSTATE. Each field is a bytea in hex.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "policy/model/policy.hpp"
#include "policy/refusal.hpp"
#include "policy/rewrite/masks.hpp"
#include "policy/sql/parser.hpp"
#include "policy/values/copy_stream.hpp"
#include "policy/values/masking.hpp"
#include "policy/values/values.hpp"

namespace {

using namespace trias::policy;
using Fields = std::vector<std::string>;

class Request {
 public:
  explicit Request(const std::string& line) : words_(line) {}

  bool has_more() const { return !words_.eof(); }

  std::string text() {
    std::string word;
    std::string bytes;
    words_ >> word;
    append_from_bytea_text(bytes, word);
    return bytes;
  }

  int number() { return std::stoi(text()); }
  Format format() { return number() == 0 ? Format::text : Format::binary; }
  ValueType type() { return {static_cast<std::uint32_t>(number()), number()}; }

 private:
  std::istringstream words_;
};

struct Given {
  explicit Given(Request& request)
      : value(request.text()), format(request.format()), source(request.number()), target(request.type()) {}

  std::string value;
  Format format;
  std::uint32_t source;
  ValueType target;
};

Fields shown(const std::string& plaintext, ValueType type, const ValueStyle& style) {
  Fields fields = {"", "", plaintext};
  append_value(fields[0], plaintext, type, Format::text, style);
  append_value(fields[1], plaintext, type, Format::binary, style);
  return fields;
}

Mask read_mask(Request& request) {
  const auto kind = std::ranges::find(mask_names, request.text()) - mask_names.begin();
  return {.kind = static_cast<Mask::Kind>(kind), .keep = request.number()};
}

Fields masked(Request& request, const ValueStyle& style) {
  const Mask mask = read_mask(request);
  const std::string key = request.text();
  const std::string plaintext = request.text();
  const ValueType type = request.type();
  return shown(masked_plaintext(mask, plaintext, type, key), type, style);
}

// For a column named v.
Fields mask_sql(Request& request) {
  const ColumnRule rule{.mask = read_mask(request)};
  const Column column{.type = request.text(), .type_name = request.text(), .rule = &rule};
  return {seen_value_sql(Sight::masked, column, "v")};
}

// Between text columns and bytea columns that hold the text.
CopyStream::Convert text_conversion(bool is_from, Format format) {
  return [=](std::size_t, std::string_view value, std::string& out) {
    if (is_from) {
      append_value(out, plaintext_to_store(value, format, 0, {type_oid::text}, {}), {type_oid::bytea}, format,
                   {});
    } else {
      out += plaintext_to_store(value, format, 0, {type_oid::bytea}, {});
    }
  };
}

// The columns are a, b, c and so on.
CopyStream open_stream(Request& request) {
  const std::string sql = request.text();
  const Tokens tokens(sql);
  const ParseTree tree(tokens);
  const Node statement = tree.statements().at(0);
  std::vector<std::string> names;
  std::vector<bool> converted;
  for (const char flag : request.text()) {
    names.emplace_back(1, 'a' + names.size());
    converted.push_back(flag == '1');
  }
  const CopyOptions options = read_copy_options(statement, names);
  const Format format = options.format == CopyFormat::binary ? Format::binary : Format::text;
  return {options, converted, text_conversion(statement["is_from"].flag(), format)};
}

// Replies with what each piece of data brought out.
Fields copy(Request& request) {
  CopyStream stream = open_stream(request);
  Fields pieces;
  while (request.has_more()) stream.feed(request.text(), pieces.emplace_back());
  stream.finish(pieces.emplace_back());
  return pieces;
}

template <class Step>
std::string nanoseconds_for(Step step) {
  constexpr int repeats = 1'000'000;
  const auto start = std::chrono::steady_clock::now();
  for (int count = 0; count < repeats; ++count) step();
  return std::to_string(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() / repeats);
}

Fields time_both_ways(const Given& given, const ValueStyle& style) {
  std::string plaintext;
  std::string out;
  return {nanoseconds_for([&] {
            plaintext = plaintext_to_store(given.value, given.format, given.source, given.target, style);
          }),
          nanoseconds_for([&] {
            out.clear();
            append_value(out, plaintext, given.target, given.format, style);
          })};
}

Fields time_copy(Request& request) {
  CopyStream stream = open_stream(request);
  const std::string row = request.text();
  std::string out;
  return {nanoseconds_for([&] {
    out.clear();
    stream.feed(row, out);
  })};
}

Fields answer(Request request, ValueStyle& style) {
  const std::string command = request.text();
  if (command == "style") {
    style = {request.text(), request.text(), request.text() == "escape", request.number()};
    return {};
  }
  if (command == "copy") return copy(request);
  if (command == "time_copy") return time_copy(request);
  if (command == "mask") return masked(request, style);
  if (command == "mask_sql") return mask_sql(request);
  if (command == "show") {
    const std::string plaintext = request.text();
    return shown(plaintext, request.type(), style);
  }
  if (command == "joinable") {
    const ValueType left = request.type();
    return {are_joinable(left, request.type()) ? "t" : "f"};
  }
  const Given given(request);
  if (command == "time") return time_both_ways(given, style);
  if (command == "store") {
    return shown(plaintext_to_store(given.value, given.format, given.source, given.target, style),
                 given.target, style);
  }
  if (command != "compare") throw std::invalid_argument("unknown command " + command);
  const auto plaintext = plaintext_to_compare(given.value, given.format, given.source, given.target, style);
  return plaintext ? shown(*plaintext, given.target, style) : Fields{};
}

void reply(std::string line, const Fields& fields) {
  for (const std::string& field : fields) append_bytea_text(line += ' ', field);
  std::cout << line << '\n' << std::flush;
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  ValueStyle style;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      reply("ok", answer(Request(line), style));
    } catch (const Refusal& refusal) {
      reply("error", {refusal.sqlstate});
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
