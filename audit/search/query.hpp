// The search language, as in `user=ada outcome=denied,error object=staff since=2h`.
#pragma once

#include <stdexcept>
#include <vector>

#include "audit/search/index_builder.hpp"

namespace trias::audit {

enum class Field : std::uint8_t {
  user,
  end_user,
  client,
  application,
  database,
  action,
  object,
  column,
  masked,
  hidden,
  decrypted,
  statement,
  outcome,
  sqlstate,
  reason,
  rule,
  transaction,
  seq,
  rows,
  policy_version,
  time,
};

struct Condition {
  Field field;
  bool is_negated = false;
  bool is_substring = false;
  // Any one of them will do. A field has the one or the other.
  std::vector<std::string> texts;
  std::vector<Range> ranges;

  // Before negation.
  bool is_met_by(const Record& record) const;
  // Those whose terms decide it; it is met if any of them meets it. None if it depends on the entries.
  std::vector<Part> parts() const;
};

// A record must pass every condition.
struct Query {
  std::vector<Condition> conditions;

  // Throws QueryError. `now` is what `since=2h` counts back from.
  static Query parse(std::string_view text, Time now);
  Query within(std::vector<Range> sequences) const;
  // False only if no record with such numbers and times can pass.
  bool may_match(const Range& sequences, const Range& times) const;
};

struct QueryError : std::runtime_error {
  QueryError(const std::string& message, std::size_t start, std::size_t size, std::string advice,
             std::vector<std::string> expected = {})
      : std::runtime_error(message),
        offset(start),
        length(size),
        help(std::move(advice)),
        choices(std::move(expected)) {}

  std::size_t offset;  // of the fault, in bytes
  std::size_t length;
  std::string help;
  std::vector<std::string> choices;  // what could have stood there, if that is a short list
};

}  // namespace trias::audit
