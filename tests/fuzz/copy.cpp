// COPY data, in the three formats.
#include <array>

#include "policy/refusal.hpp"
#include "policy/values/copy_stream.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

using policy::CopyFormat;

struct CopyLayout {
  explicit CopyLayout(Input& input) {
    constexpr std::array formats{CopyFormat::text, CopyFormat::csv, CopyFormat::binary};
    options.format = input.one_of(formats);
    const unsigned flags = input.byte();
    const bool is_csv = options.format == CopyFormat::csv;
    options.header = (flags & 1) != 0 && options.format != CopyFormat::binary;
    options.delimiter = (flags & 2) != 0 ? '|' : is_csv ? ',' : '\t';
    options.null = (flags & 4) != 0 ? "nil" : is_csv ? "" : "\\N";
    options.escape = (flags & 8) != 0 ? '\\' : '"';
    options.force_not_null = {is_csv && (flags & 16) != 0};
    options.force_null = {false, is_csv && (flags & 32) != 0};
    const unsigned columns = input.byte();
    for (unsigned i = 0; i <= columns % 3; ++i) converted.push_back((columns >> (2 + i) & 1) != 0);
  }

  policy::CopyOptions options;
  std::vector<bool> converted;
};

struct Rewritten {
  std::string data;
  std::vector<std::string> values;  // that were offered for conversion
  std::string error;
  bool operator==(const Rewritten&) const = default;
};

// Puts `mark` before each value. Each piece is a copy, so that a view that is kept of one is a use after
// free.
Rewritten rewritten(const CopyLayout& layout, Input data, std::size_t piece_size, std::string_view mark) {
  Rewritten result;
  policy::CopyStream stream(layout.options, layout.converted,
                            [&](std::size_t, std::string_view value, std::string& out) {
                              result.values.emplace_back(value);
                              out.append(mark).append(value);
                            });
  try {
    while (!data.rest.empty()) {
      const std::string_view taken = data.take(piece_size);
      const std::vector<char> piece(taken.begin(), taken.end());
      stream.feed({piece.data(), piece.size()}, result.data);
    }
    stream.finish(result.data);
  } catch (const policy::Refusal& refusal) {
    result.error = refusal.what();
  }
  return result;
}

void run_copy(Input input) {
  const CopyLayout layout(input);
  const std::size_t piece_size = input.byte() % 16 + 1;
  constexpr std::string_view mark = "\\x\"\n";
  const Rewritten whole = rewritten(layout, input, input.rest.size(), mark);
  require(rewritten(layout, input, piece_size, mark) == whole, "cutting the data makes no difference");
  if (!whole.error.empty()) return;
  const Rewritten again = rewritten(layout, Input(whole.data), whole.data.size(), "");
  if (again.error.starts_with("invalid byte sequence")) return;  // an escape may have stood for any byte
  require(again.error.empty() && again.values.size() == whole.values.size(), "rows and fields stay apart");
  for (std::size_t i = 0; i < whole.values.size(); ++i)
    require(again.values[i] == std::string(mark) + whole.values[i], "a converted value reads back the same");
}

Seeds copy_seeds() {
  using namespace std::string_view_literals;
  constexpr int two_columns = 0b11100;
  return {seed({0, 0, two_columns, 0}, "1\ta\\tb\\x41\\101\n\\N\t\\\\\n\\.\n"),
          seed({0, 7, two_columns, 2}, "a|b\r\nnil|x\\|y\r\n\\.\r\n"),
          seed({1, 1, two_columns, 0}, "a,b\n\"x\"\"y\",\"two\nlines\"\n,\"\"\n\\.\n"),
          seed({1, 56, two_columns, 4}, "\"x\\\"y\",\"\"\r,z"),
          seed({2, 0, two_columns, 0},
               "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0\0\2\0\0\0\2hi\377\377\377\377\377\377"sv)};
}

const bool has_copy = enrol("copy", {run_copy, copy_seeds});

}  // namespace
}  // namespace trias::fuzz
