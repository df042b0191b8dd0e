// Values, between the wire and the plaintext that is sealed.
#include "policy/values/values.hpp"

#include <array>

#include "policy/refusal.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

using namespace policy::type_oid;
using policy::Format;
using policy::ValueStyle;
using policy::ValueType;

constexpr std::int32_t numeric_typmod(int precision, int scale) {
  return (precision << 16 | (scale & 0x7ff)) + 4;
}

// clang-format off
constexpr std::array<ValueType, 23> value_types{{
    {boolean}, {bytea}, {int2}, {int4}, {int8}, {float4}, {float8}, {numeric}, {numeric, numeric_typmod(8, 2)},
    {numeric, numeric_typmod(3, -2)}, {numeric, numeric_typmod(2, 5)}, {text}, {varchar, 9}, {bpchar, 9}, {date},
    {timestamp}, {timestamp, 0}, {timestamptz}, {timestamptz, 2}, {uuid}, {json}, {jsonb}, {bpchar}}};
// clang-format on
constexpr std::array formats{Format::text, Format::binary};

const std::array<ValueStyle, 5> styles{{{},
                                        {"ISO, DMY", "America/New_York", true},
                                        {"SQL, DMY", "Asia/Kolkata", false, 0},
                                        {"Postgres, MDY", "<+08>-08", false, -3},
                                        {"German, YMD", "Australia/Lord_Howe"}}};

std::string printed(std::string_view plaintext, ValueType type, Format format, const ValueStyle& style = {}) {
  std::string out;
  append_value(out, plaintext, type, format, style);
  return out;
}

void check_round_trips(const std::string& plaintext, ValueType type) {
  const std::string bytes = printed(plaintext, type, Format::binary);
  require(plaintext_to_store(bytes, Format::binary, 0, type, {}) == plaintext, "binary output reads back");
  // By its text, since every NaN prints alike.
  const std::string words = printed(plaintext, type, Format::text);
  require(printed(plaintext_to_store(words, Format::text, 0, type, {}), type, Format::text) == words,
          "text output reads back");
  if (!has_exact_equality(type)) return;
  require(plaintext_to_compare(words, Format::text, 0, type, {}) == plaintext, "a value equals its text");
}

void run_values(Input input) {
  const ValueType type = input.one_of(value_types);
  const std::uint32_t source = input.one_of(value_types).oid;
  const Format format = input.one_of(formats);
  const ValueStyle& style = input.one_of(styles);
  const std::string_view value = input.rest;
  using policy::Refusal;

  std::string plaintext;
  if (succeeds<Refusal>([&] { plaintext = plaintext_to_store(value, format, source, type, style); })) {
    check_round_trips(plaintext, type);
    succeeds<Refusal>([&] { printed(plaintext, type, Format::text, style); });
  }
  succeeds<Refusal>([&] { plaintext_of_cast(value, format, source, type, style); });
  succeeds<Refusal>([&] { plaintext_to_compare(value, format, source, type, style); });
  // An engine can hand back a value that was sealed for another column under the same key.
  succeeds<Refusal>([&] { printed(value, type, format, style); });
}

Seeds value_seeds() {
  constexpr std::array<std::string_view, value_types.size()> samples{
      " yes",
      "a\\\\\\001",
      "-32768",
      "+7 ",
      "9223372036854775807",
      "1.5e-38",
      "-Infinity",
      "1.2300e+40",
      "-123456.789",
      "12345",
      ".000123",
      "é\t",
      "abcde  ",
      "ab",
      "0044-03-15 BC",
      "2024-02-29T23:59:60.5",
      "Jan 8 1999 04:05 PM",
      "2021-11-07 01:30:00-04:00",
      "294276-12-31 23:59:59 UTC",
      "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}",
      R"({"a": [1, "\u00e9"]})",
      R"({"b": 1e2, "a": [true, null, "\ud83d\ude00"], "b": {}})",
      "x "};
  Seeds seeds;
  for (int i = 0; i < std::ssize(samples); ++i) {
    seeds.push_back(seed({i, i, 0, i}, samples[i]));
    succeeds<policy::Refusal>([&] {
      const std::string plaintext = plaintext_to_store(samples[i], Format::text, 0, value_types[i], {});
      seeds.push_back(seed({i, i, 1, i}, printed(plaintext, value_types[i], Format::binary)));
    });
  }
  return seeds;
}

const bool has_values = enrol("values", {run_values, value_seeds});

}  // namespace
}  // namespace trias::fuzz
